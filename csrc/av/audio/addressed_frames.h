#pragma once

#include <optional>

#include "av/audio/audio_frames.h"
#include "av/demuxer.h"

namespace feedline::av {

// FLAC and plain PCM, whose timestamps are sample numbers, so that they need no index. It throws
// Miscounted for FLAC files that turn out to have been joined.
class AddressedFrames final : public AudioFrames {
 public:
  static bool suits(const StreamHeader& header);

  AddressedFrames(Demuxer& demuxer, Reader& reader);
  std::int64_t length() const { return length_; }

 private:
  const AVPacket* next_packet() override;
  void on_end() override;
  void approach(std::int64_t begin, std::int64_t end) override;
  void seek(std::int64_t target);

  Demuxer& demuxer_;
  Reader& reader_;
  Packet packet_ = make_packet();
  std::int64_t length_ = 0;
};

}  // namespace feedline::av
