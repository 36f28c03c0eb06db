#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "av/video/run.h"

namespace feedline::av {

// A run that stays open, so that the next frame costs one frame. After an exception, make another.
class Playback {
 public:
  Playback(const Input& input, std::shared_ptr<const FrameIndex> index)
      : index_(std::move(index)),
        packets_(input.reader, input.task, index_->header, index_->packets) {}

  // `frames` are sorted and distinct.
  void decode(std::span<const int> frames, const Run::Take& take);

 private:
  void approach(int frame);

  std::shared_ptr<const FrameIndex> index_;
  Packets packets_;
  std::optional<VideoDecoder> decoder_;
  std::optional<Run> run_;
  // The frame that was taken last, and those that have come out after it.
  std::deque<std::pair<int, Frame>> ready_;
  int last_taken_ = -1;
};

}  // namespace feedline::av
