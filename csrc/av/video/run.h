#pragma once

#include <functional>
#include <set>

#include "av/packets.h"
#include "av/video/decoder.h"
#include "av/video/frame_index.h"

namespace feedline::av {

// The decoder's frames are not those that the index expects.
struct OutOfOrder : Damaged {
  using Damaged::Damaged;
};

// Decodes the packets from a keyframe on, without a break, and throws Damaged unless every frame
// that it sent comes out whole and in its turn.
class Run {
 public:
  using Take = std::function<void(int frame, const AVFrame& picture)>;

  Run(const FrameIndex& index, Packets& packets, VideoDecoder& decoder, int first);

  // Shows a new decoder how the encoder departed from the standard, if only the start says so.
  static void prepare(const FrameIndex& index, Packets& packets, VideoDecoder& decoder, int first);

  // The packet that send() sends.
  int next() const { return next_; }
  // A packet that is not wanted is passed over if no other needs it.
  void send(bool is_wanted, const Take& take);
  void drain(const Take& take);

  // If timestamps show no reordering and the decoder expects some, they may be false. All frames
  // must then be decoded, and a few more, so that it shows.
  bool is_doubtful() const;
  // After a start in an open GOP, draining FFmpeg's H.264 decoder loses the frames that it was sent
  // before it gave any.
  bool can_drain() const { return previous_ >= lost_by_draining_; }
  // Whether all frames up to this packet's have come out. Only then does damage in them show.
  bool has_checked(int packet) const;

 private:
  void receive(const AVFrame& picture, const Take& take);

  const FrameIndex& index_;
  Packets& packets_;
  VideoDecoder& decoder_;
  int first_;
  int first_frame_;  // earlier frames refer to packets before `first_`
  int next_;
  std::set<int> expected_;
  int previous_ = -1;
  bool is_open_gop_ = false;
  int lost_by_draining_ = -1;
};

}  // namespace feedline::av
