#include "av/video/clips.h"

#include <cstring>

#include "core/limits.h"

namespace feedline::av {
namespace {

constexpr const char* kAdvice = "read it in chunks with feedline.read_video, or ";

}  // namespace

std::vector<Output> ClipOptions::outputs() const {
  const auto length = unchanged ? std::nullopt : selection.known_length();
  std::vector<Output> result;
  for (const Chain& chain : chains) {
    auto& known = result.emplace_back(chain.output(3)).known;
    known = known && length ? std::optional(clip_spec(*known, *length)) : std::nullopt;
  }
  result.push_back({.fill = 0});  // the times
  return result;
}

void ClipOptions::check_size_early(std::int64_t frames,
                                   const std::function<Size()>& frame_size) const {
  constexpr std::int64_t kVeryMany = 1 << 16;
  if (frames < kVeryMany) return;
  const int channels = unchanged ? 1 : 3;
  const auto check = [&](std::optional<Size> size) {
    for (const Chain& chain : chains) {
      if (const auto frame = chain.output(channels, size).known)
        check_output_size(frame->stacked(frames).bytes(), kAdvice);
    }
  };
  check_output_size(ArraySpec{Dtype::kFloat64, {frames}}.bytes(), kAdvice);  // the times
  check(std::nullopt);
  check(frame_size());
}

void ClipOptions::write_times(const std::vector<std::vector<int>>& chosen, const Timing& timing,
                              Task& task) const {
  auto* out = reinterpret_cast<double*>(
      task.claim(static_cast<int>(chains.size()),
                 clip_spec({Dtype::kFloat64, {}}, std::ssize(chosen.front()))));
  for (const auto& clip : chosen) {
    for (const int frame : clip) *out++ = timing.times[frame];
  }
}

ArraySpec ClipOptions::clip_spec(const ArraySpec& frame, std::int64_t length) const {
  const ArraySpec clip = frame.stacked(length);
  return selection.clips ? clip.stacked(*selection.clips) : clip;
}

Clips::Clips(const ClipOptions& options, const std::vector<std::vector<int>>& chosen)
    : options_(options), clip_count_(chosen.size()), length_(chosen.front().size()) {
  std::size_t place = 0;
  for (const auto& clip : chosen) {
    for (const int frame : clip) places_[frame].push_back(place++);
  }
}

std::vector<int> Clips::frames() const {
  if (places_.empty()) return {0};
  std::vector<int> frames;
  frames.reserve(places_.size());
  for (const auto& [frame, places] : places_) frames.push_back(frame);
  return frames;
}

Clips::Plans Clips::draw(const Plan& start, Random random) const {
  Plans plans;
  for (const Chain& chain : options_.chains) {
    std::vector<Plan>& view = plans.emplace_back();
    for (std::size_t clip = 0; clip < clip_count_; ++clip) {
      view.push_back(chain.draw(start, random));
      if (view.back().spec() != view.front().spec()) {
        throw std::invalid_argument(
            "the transform gives the clips different sizes; end it with a resize");
      }
    }
  }
  return plans;
}

void Clips::claim(const Plans& plans, Task& task) {
  outputs_.clear();
  for (const std::vector<Plan>& view : plans) {
    const ArraySpec spec =
        options_.clip_spec(view.front().spec(), static_cast<std::int64_t>(length_));
    check_output_size(spec.bytes(), kAdvice);
    outputs_.push_back(task.claim(static_cast<int>(outputs_.size()), spec));
  }
}

// A frame that a clip has twice is copied.
void Clips::write(int frame, const Plans& plans, Task& task,
                  const std::function<void(std::span<const Target>)>& render) const {
  const auto found = places_.find(frame);
  if (found == places_.end()) return;
  const std::vector<std::size_t>& places = found->second;
  const auto is_repeat = [&](std::size_t i) {
    return i > 0 && places[i - 1] / length_ == places[i] / length_;
  };
  std::vector<Target> targets;
  for (std::size_t view = 0; view < plans.size(); ++view) {
    const std::size_t bytes = plans[view].front().spec().bytes();
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (!is_repeat(i))
        targets.push_back({&plans[view][places[i] / length_], outputs_[view] + places[i] * bytes});
    }
  }
  render(targets);
  for (std::size_t view = 0; view < plans.size(); ++view) {
    const std::size_t bytes = plans[view].front().spec().bytes();
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (!is_repeat(i)) continue;
      task.check_cancelled();
      std::memcpy(outputs_[view] + places[i] * bytes, outputs_[view] + places[i - 1] * bytes,
                  bytes);
    }
  }
}

}  // namespace feedline::av
