#pragma once

#include "av/video/clips.h"

namespace feedline::av {

// A clip from a list of images. It has the outputs of a VideoRequest, so that both go in one batch.
class FrameListRequest final : public TransformingRequest {
 public:
  explicit FrameListRequest(ClipOptions options) : options_(std::move(options)) {}

  // Which of a list of `count` run() opens, given the same draws. They are sorted and distinct.
  static std::vector<int> frames_needed(const Selection& selection, int count, Random random);

  std::vector<Output> outputs() const override { return options_.outputs(); }
  void run(Reader& reader, Random& random, Task& task) const override;
  std::unique_ptr<Request> between(const OperationPtr& first,
                                   const OperationPtr& last) const override {
    return std::make_unique<FrameListRequest>(options_.between(first, last));
  }

 private:
  ClipOptions options_;
};

}  // namespace feedline::av
