#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "av/ffmpeg.h"

namespace feedline::av {

// The times of a stream's frames, in seconds from the first, with no look ahead.
class StreamClock {
 public:
  explicit StreamClock(AVRational time_base) : tick_seconds_(av_q2d(time_base)) {}

  // For each packet, before it is decoded.
  void note(const AVPacket& packet);
  // For each frame that is shown. Where timestamps are missing or jump back, time goes on by
  // `nominal_seconds`.
  double advance(const AVFrame& frame, double nominal_seconds);
  double last() const { return time_.value_or(0); }

 private:
  // Some muxers stamp packets in the file's order, even with B-frames.
  enum class Order : std::uint8_t { kUnknown, kShowing, kFile };

  std::int64_t stamp_of(const AVFrame& frame);

  double tick_seconds_;
  Order order_ = Order::kUnknown;
  std::int64_t last_noted_ = AV_NOPTS_VALUE;
  std::deque<std::int64_t> unused_;  // stamps, in the file's order
  std::optional<double> origin_;
  std::optional<double> time_;
};

}  // namespace feedline::av
