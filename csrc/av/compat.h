#pragma once

// All that differs between FFmpeg 5.1 and later versions.

#include <cstdint>

#include "av/ffmpeg.h"

namespace feedline::av {

// The AC-3 parser returns each packet one call late, with the side data of the following packet.
constexpr bool kAc3ParserMisplacesSideData = LIBAVCODEC_VERSION_MAJOR < 60;

// Nine fixed-point values, or null.
inline const std::int32_t* display_matrix(const AVStream& stream) {
  constexpr std::size_t kBytes = 9 * sizeof(std::int32_t);
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
  const AVPacketSideData* found =
      av_packet_side_data_get(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data,
                              AV_PKT_DATA_DISPLAYMATRIX);
  const std::uint8_t* data = found != nullptr ? found->data : nullptr;
  const std::size_t size = found != nullptr ? found->size : 0;
#else
  std::size_t size = 0;
  const std::uint8_t* data = av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, &size);
#endif
  return size >= kBytes ? reinterpret_cast<const std::int32_t*>(data) : nullptr;
}

inline bool is_key(const AVFrame& frame) {
#ifdef AV_FRAME_FLAG_KEY
  return (frame.flags & AV_FRAME_FLAG_KEY) != 0;
#else
  return frame.key_frame != 0;
#endif
}

inline bool is_interlaced(const AVFrame& frame) {
#ifdef AV_FRAME_FLAG_INTERLACED
  return (frame.flags & AV_FRAME_FLAG_INTERLACED) != 0;
#else
  return frame.interlaced_frame != 0;
#endif
}

}  // namespace feedline::av
