#include "av/video/stream_clock.h"

#include <utility>

namespace feedline::av {

// More than a decoder holds back. The stamps of packets that give no frame would pile up.
constexpr std::size_t kMostUnused = 32;

void StreamClock::note(const AVPacket& packet) {
  const bool has_risen = packet.pts > std::exchange(last_noted_, packet.pts);
  if (order_ == Order::kUnknown && !has_risen) order_ = Order::kShowing;
  if (order_ == Order::kShowing || (packet.flags & AV_PKT_FLAG_DISCARD) != 0) return;
  unused_.push_back(packet.pts);
  if (unused_.size() > kMostUnused) unused_.pop_front();
}

std::int64_t StreamClock::stamp_of(const AVFrame& frame) {
  // With true stamps, they would have stepped back at its packet.
  if (order_ == Order::kUnknown && frame.pict_type == AV_PICTURE_TYPE_B) order_ = Order::kFile;
  if (order_ == Order::kFile && !unused_.empty()) {
    const std::int64_t stamp = unused_.front();
    unused_.pop_front();
    return stamp;
  }
  while (!unused_.empty() && unused_.front() <= frame.pts) unused_.pop_front();
  return frame.best_effort_timestamp;
}

double StreamClock::advance(const AVFrame& frame, double nominal_seconds) {
  const double next = time_ ? *time_ + nominal_seconds : 0;
  const std::int64_t stamp = stamp_of(frame);
  if (stamp == AV_NOPTS_VALUE) return time_.emplace(next);
  const double seconds = static_cast<double>(stamp) * tick_seconds_;
  if (!origin_ || seconds - *origin_ <= last()) origin_ = seconds - next;
  return time_.emplace(seconds - *origin_);
}

}  // namespace feedline::av
