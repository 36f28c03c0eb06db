#pragma once

// FFmpeg's headers, with owning handles and errors as exceptions.

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavcodec/vorbis_parser.h>
#include <libavformat/avformat.h>
#include <libavutil/display.h>
#include <libavutil/imgutils.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswresample/swresample.h>
#include <libswscale/swscale.h>
}

#include <optional>
#include <string>

#include "core/buffer.h"
#include "core/handle.h"

namespace feedline::av {

// For a stream that gives neither timestamps nor a rate.
constexpr double kAssumedFrameRate = 25;
// Opus decodes at this rate, whatever the rate of the encoder's input.
constexpr int kOpusRate = 48000;

using CodecContext = Handle<AVCodecContext, avcodec_free_context>;
using Frame = Handle<AVFrame, av_frame_free>;
using Packet = Handle<AVPacket, av_packet_free>;

inline Frame make_frame() { return Frame(allocated(av_frame_alloc())); }
inline Frame clone(const AVFrame& frame) { return Frame(allocated(av_frame_clone(&frame))); }
inline Packet make_packet() { return Packet(allocated(av_packet_alloc())); }
Packet make_packet(ByteSpan bytes);

inline ByteSpan bytes_of(const AVPacket& packet) {
  return {packet.data, static_cast<std::size_t>(packet.size)};
}

inline std::optional<ByteSpan> get_side_data(const AVPacket& packet, AVPacketSideDataType type) {
  std::size_t size = 0;
  const std::uint8_t* data = av_packet_get_side_data(&packet, type, &size);
  return data != nullptr ? std::optional(ByteSpan(data, size)) : std::nullopt;
}

// Throws DecodeError("`what`: FFmpeg's reason") for a negative status, and returns any other.
int check(int status, const char* what);

// A silent, single-threaded decoder that reports damage and keeps to the pixel limit. Not open yet.
CodecContext make_decoder(AVCodecID codec);

// Stops FFmpeg from printing. Call it before any other use.
void silence();

}  // namespace feedline::av
