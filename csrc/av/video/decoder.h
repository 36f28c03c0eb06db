#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "av/stream_header.h"
#include "core/error.h"

namespace feedline::av {

struct Damaged : DecodeError {
  explicit Damaged(int frame)
      : DecodeError("the video is damaged at or near frame " + std::to_string(std::max(frame, 0))) {
  }
};

// One that costs much to start, and that forgets all when it is flushed, is kept for the next video
// of the same kind.
class VideoDecoder {
 public:
  // `reorder_depth` is the most frames that come later in the file but are shown earlier.
  explicit VideoDecoder(const StreamHeader& header, int reorder_depth = 0);
  VideoDecoder(const VideoDecoder&) = delete;
  VideoDecoder& operator=(const VideoDecoder&) = delete;
  ~VideoDecoder();

  const AVCodecContext* operator->() const { return context_.get(); }
  // The pixels will be wrong.
  void decode_for_order_only();

  // Sends a packet, or null to end a run, and calls `take` for each frame that comes out.
  // Returns FFmpeg's first error, or zero.
  int decode(const AVPacket* packet, const std::function<void(const AVFrame&)>& take);

 private:
  std::string kind_;  // empty if it is not to be kept
  CodecContext context_;
  Frame frame_ = make_frame();
};

// Makes a frame's pts tell which packet made it.
inline AVPacket& numbered(AVPacket& packet, int number) {
  packet.pts = number;
  packet.dts = AV_NOPTS_VALUE;
  packet.flags &= AV_PKT_FLAG_KEY;
  return packet;
}

// Whether the decoder had to make up some of the picture.
inline bool is_damaged(const AVFrame& frame) {
  return frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0;
}

}  // namespace feedline::av
