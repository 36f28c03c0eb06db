#include "av/video/playback.h"

namespace feedline::av {

void Playback::decode(std::span<const int> frames, const Run::Take& take) {
  for (const int frame : frames) {
    approach(frame);
    const auto keep = [&](int made, const AVFrame& picture) {
      if (made >= frame) ready_.emplace_back(made, clone(picture));
    };
    while (!ready_.empty() && ready_.front().first < frame) ready_.pop_front();
    const auto is_due = [&] { return !run_->has_checked(index_->packet_of[frame]); };
    while (is_due() && run_->next() < index_->packets.size()) {
      // Frames after the last of these may be asked for next.
      const int coming = index_->frame_of[run_->next()];
      run_->send(coming > frames.back() || std::ranges::binary_search(frames, coming), keep);
    }
    if (is_due()) run_->drain(keep);
    if (ready_.empty() || ready_.front().first != frame) throw Damaged(frame);
    last_taken_ = frame;
    take(frame, *ready_.front().second);
  }
}

// Starts anew, unless going on is no more work.
void Playback::approach(int frame) {
  const int start = index_->start_for(frame);
  if (run_ && frame >= last_taken_ && start <= run_->next()) return;
  ready_.clear();
  run_.reset();
  decoder_.reset();
  decoder_.emplace(index_->header, index_->reorder_depth);
  Run::prepare(*index_, packets_, *decoder_, start);
  run_.emplace(*index_, packets_, *decoder_, start);
}

}  // namespace feedline::av
