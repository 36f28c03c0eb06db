#pragma once

#include <cstdint>
#include <vector>

#include "av/ffmpeg.h"

namespace feedline::av {

// Removes the encoder delay and padding from the output of one Opus decoder, which must have
// AV_CODEC_FLAG2_SKIP_MANUAL. In SILK mode the decoder buffers some samples of each packet until
// the next frame, so FFmpeg, which trims frame by frame, removes the wrong samples.
class OpusTrimmer {
 public:
  // `pre_skip` applies unless the first packet has a start trim.
  explicit OpusTrimmer(int pre_skip) : pre_skip_(pre_skip) {}

  // Call it for each packet that the decoder accepted.
  void add_packet(const AVPacket& packet);
  // Call it for each frame that the decoder returned. May leave the frame with no samples.
  void trim_frame(AVFrame& frame, AVRational time_base);

 private:
  // Positions count the decoder's untrimmed output.
  struct SampleRange {
    std::int64_t begin;
    std::int64_t end;
  };

  int pre_skip_;
  std::vector<SampleRange> discarded_ranges_;  // sorted by `begin`; they may overlap
  SampleRange last_packet_{0, 0};
  std::int64_t received_count_ = 0;
};

}  // namespace feedline::av
