#pragma once

#include "av/audio/audio_frames.h"
#include "av/audio/audio_index.h"
#include "av/packets.h"

namespace feedline::av {

// Decodes the stream's first packets, which set the decoder up, and then jumps by the index.
class IndexedFrames final : public AudioFrames {
 public:
  IndexedFrames(const Input& input, const AudioIndex& index);

 private:
  const AVPacket* next_packet() override;
  void on_end() override;
  void approach(std::int64_t begin, std::int64_t end) override;
  int find_link_start(int packet_index) const;
  bool is_near_start(int packet) const;
  int packet_at(std::int64_t position) const;

  const AudioIndex& index_;
  Packets packets_;
  int next_ = 0;
  int jump_to_ = 0;
  int link_start_ = -1;  // the packet for which the decoder was last restarted
  bool has_just_jumped_ = false;
};

}  // namespace feedline::av
