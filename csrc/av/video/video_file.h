#pragma once

#include <functional>
#include <memory>
#include <span>

#include "av/video/playback.h"

namespace feedline::av {

// Random access to the frames that a player shows. docs/video.md has the contract.
class VideoFile {
 public:
  // Several threads may be in it at once, each with a task of its own.
  using Take = std::function<void(int frame, const AVFrame& picture, Task& task)>;

  explicit VideoFile(const Input& input, bool keeps_place = false)
      : input_(input), index_(FrameIndex::of(input, Survey::kPackets)), keeps_place_(keeps_place) {}

  const Input& input() const { return input_; }
  // decode() may replace it with one of as many frames.
  const FrameIndex& index() const { return *index_; }
  // Empty if the header gives none. Frames may have another.
  std::optional<Size> stated_size() const;
  Size first_frame_size() const;

  // Calls `take` for each of `frames`, which are sorted and distinct. It may start over, and only
  // a normal return says that what was taken is right.
  void decode(std::span<const int> frames, const Take& take);

 private:
  // Packets `first` to `last`.
  struct Stretch {
    int first;
    int last;
  };

  VideoFile(const Input& input, std::shared_ptr<const FrameIndex> index)
      : input_(input), index_(std::move(index)), keeps_place_(false) {}

  std::int64_t pixels_in(std::span<const int> frames) const;
  std::vector<Stretch> stretches_for(std::span<const int> frames) const;
  std::vector<std::span<const int>> shares_of(std::span<const int> frames, int threads) const;
  std::size_t with_same_keyframe(std::span<const int> frames, std::size_t count) const;
  int threads_for(std::span<const int> frames) const;
  void decode_quickly(std::span<const int> frames, int threads, const Take& take);
  void decode_carefully(std::span<const int> frames, const Take& take);
  void decode_by_any_route(std::span<const int> frames, const Run::Take& take) const;
  void decode_stretches(std::span<const Stretch> stretches, std::span<const int> frames, Task& task,
                        const Run::Take& take) const;

  Input input_;
  std::shared_ptr<const FrameIndex> index_;
  bool keeps_place_;
  std::unique_ptr<Playback> playback_;
};

}  // namespace feedline::av
