#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "av/ffmpeg.h"
#include "transform/geometry.h"

namespace feedline::av {

// What a file says of one stream before its packets are read. It outlives the demuxer.
struct StreamHeader {
  std::shared_ptr<const AVCodecParameters> codec;
  std::string_view format;  // FFmpeg's name for the container
  int index = 0;
  AVRational time_base{};
  AVRational mean_rate{};
  AVRational base_rate{};
  AVRational pixel_aspect{};
  // The rotation and mirroring that a player applies, to the nearest right angle.
  Orientation orientation;
  std::optional<std::int64_t> duration;  // in the time base, if it is stated and not estimated

  double seconds(std::int64_t ticks) const {
    return static_cast<double>(ticks) * time_base.num / time_base.den;
  }

  // Not open yet, so that the caller can adjust it.
  CodecContext make_decoder() const {
    CodecContext decoder = av::make_decoder(codec->codec_id);
    check(avcodec_parameters_to_context(decoder.get(), codec.get()), "bad codec parameters");
    decoder->pkt_timebase = time_base;
    return decoder;
  }
};

}  // namespace feedline::av
