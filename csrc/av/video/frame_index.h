#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "av/index_store.h"
#include "av/video/selection.h"

namespace feedline::av {

// Every packet of a video stream, and which of them makes which frame.
class FrameIndex final : public StreamIndex {
 public:
  static constexpr int kNotShown = -1;

  static std::shared_ptr<const FrameIndex> of(const Input& input, Survey survey);

  void scan(Demuxer& demuxer, const Input& input, Survey survey) override;
  // After the packets: whether it took decoding, the codec's frame rate, and `packet_of`.
  void save(RecordWriter& record) const override;
  void load(RecordReader& record) override;
  std::size_t bytes() const override;

  int frame_count() const { return timing.frame_count(); }
  // The keyframe's packet from which decoding reaches this frame.
  int start_for(int frame) const;
  // False if every packet passes for a keyframe only because the file has no list of them.
  bool marks_keyframes() const;
  // When the frame is shown, on the file's clock.
  double clock_time(int frame) const;

  Timing timing;
  std::vector<int> frame_of;   // by packet: its place among the frames shown
  std::vector<int> packet_of;  // by frame
  int reorder_depth = 0;

 private:
  std::vector<int> candidates() const;
  // Whether timestamps alone say which frames a player shows, and in which order.
  bool timestamps_suffice() const;
  void order_by_decoding(const Input& input);
  void number_frames();
  void time_frames();
  bool stamps_rise() const;
  double stamped_time(int frame) const;
  void set_times(const std::vector<std::int64_t>& ticks, AVRational unit,
                 double lone_frame_seconds);

  AVRational codec_rate_{0, 1};
  std::optional<double> first_time_;  // empty if the file's clock does not run on through it
  std::vector<int> entry_points_;     // keyframes' packets
  std::vector<int> first_reached_;    // for each, the first frame that decoding from it gets right
};

}  // namespace feedline::av
