#include "av/video/selection.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <stdexcept>
#include <string>

#include "core/error.h"
#include "core/limits.h"

namespace feedline::av {
namespace {

std::string describe(const Timing& timing) {
  return "the video has " + std::to_string(timing.frame_count()) + " frames in " +
         std::to_string(timing.duration) + " s";
}

// The frames [first, limit) that are on screen between the selection's start and end.
class Span {
 public:
  Span(const Selection& selection, const Timing& timing)
      : selection_(selection),
        timing_(timing),
        slack_(time_slack(timing.duration / timing.frame_count())),
        end_(std::min(selection.end.value_or(timing.duration), timing.duration)),
        first_(selection.start_kind == Start::kFixed
                   ? frame_at(selection.start)
                   : std::min(frame_from(selection.start), timing.frame_count() - 1)),
        limit_(std::max(first_ + 1, frame_from(end_))) {
    if (selection.start >= timing.duration) {
      throw std::out_of_range("start is " + std::to_string(selection.start) + " s, but " +
                              describe(timing));
    }
  }

  // Of the one clip that a selection without a number of frames has.
  std::int64_t length() const { return count_from(first_, selection_.start); }

  std::vector<int> clip(int number, Random& random) const {
    const std::int64_t length = selection_.frames.value_or(0);
    if (selection_.spread) return spread(length, random);
    const int start = choose_start(number, random);
    const double time = selection_.start_kind == Start::kFixed && start == first_
                            ? selection_.start
                            : timing_.times[start];
    const std::int64_t available = count_from(start, time);
    if (length > available && selection_.when_short == Short::kError) refuse(available);
    std::vector<int> frames(checked(length > 0 ? length : available));
    for (std::int64_t k = 0; k < std::ssize(frames); ++k) {
      const std::int64_t step =
          selection_.when_short == Short::kLoop ? k % available : std::min(k, available - 1);
      frames[k] =
          selection_.fps
              ? std::min(frame_at(time + static_cast<double>(step) / *selection_.fps), limit_ - 1)
              : static_cast<int>(start + step * selection_.stride);
    }
    return frames;
  }

 private:
  static std::size_t checked(std::int64_t count) {
    check_frame_count(count);
    return count;
  }

  [[noreturn]] void refuse(std::int64_t available) const {
    throw std::out_of_range("a clip needs " + std::to_string(selection_.frames.value_or(0)) +
                            " frames and only " + std::to_string(available) +
                            " fit: " + describe(timing_));
  }

  int frame_at(double time) const {
    return std::max(static_cast<int>(std::ranges::upper_bound(timing_.times, time + slack_) -
                                     timing_.times.begin()) -
                        1,
                    0);
  }

  // The first that begins at or after `time`.
  int frame_from(double time) const {
    return static_cast<int>(std::ranges::lower_bound(timing_.times, time - slack_) -
                            timing_.times.begin());
  }

  std::int64_t count_from(int start, double time) const {
    if (!selection_.fps) return (limit_ - 1 - start) / selection_.stride + 1;
    return static_cast<std::int64_t>(
        std::clamp(std::ceil((end_ - slack_ - time) * *selection_.fps), 1.0, 1e15));
  }

  int choose_start(int number, Random& random) const {
    const int length = selection_.frames.value_or(1);
    const int clips = selection_.clips.value_or(1);
    const auto later = std::span(timing_.times).subspan(first_ + 1, limit_ - first_ - 1);
    const auto fits = [&](const double& time) {
      return count_from(static_cast<int>(&time - timing_.times.data()), time) >= length;
    };
    const auto spare = static_cast<int>(std::ranges::partition_point(later, fits) - later.begin());
    switch (selection_.start_kind) {
      case Start::kFixed:
        return first_ +
               static_cast<int>(std::lround(1.0 * spare * number / std::max(clips - 1, 1)));
      case Start::kRandom:
        return first_ + static_cast<int>(random.below(spare + 1));
      case Start::kCenter:  // mmaction2's SampleFrames in test mode, with its rounding
        if (length == 1) return first_ + centre_of_part(number, clips);
        if (clips == 1) return first_ + spare / 2;
        return first_ + static_cast<int>(std::nearbyint(number * (1.0 * spare / (clips - 1))));
      default:
        return random_keyframe(first_ + spare, random);
    }
  }

  // The video's first frame counts as one, and so does the span's if it has none.
  int random_keyframe(int latest, Random& random) const {
    const std::span<const int> inside(
        std::ranges::lower_bound(timing_.keyframes, std::max(first_, 1)),
        std::ranges::upper_bound(timing_.keyframes, latest));
    const int with_first = first_ == 0 || inside.empty() ? 1 : 0;
    const std::int64_t chosen = random.below(std::ssize(inside) + with_first) - with_first;
    return chosen < 0 ? first_ : inside[chosen];
  }

  int centre_of_part(std::int64_t part, std::int64_t parts) const {
    const double size = (limit_ - first_) / static_cast<double>(parts);
    return static_cast<int>(static_cast<double>(part) * size + size / 2);
  }

  // From the first frame to the last, or one from each of equal parts.
  std::vector<int> spread(std::int64_t length, Random& random) const {
    const int available = limit_ - first_;
    if (length > available && selection_.when_short == Short::kError) refuse(available);
    std::vector<int> frames(checked(length));
    const auto parts = static_cast<double>(length);
    double k = 0;
    for (int& frame : frames) {
      const double even =
          length == 1 ? available / 2.0 : std::nearbyint(k * (available - 1) / (parts - 1));
      double place = even;
      if (selection_.start_kind == Start::kRandom)
        place = (k + random.uniform()) * available / parts;
      if (selection_.start_kind == Start::kCenter)
        place = centre_of_part(static_cast<std::int64_t>(k), length);
      frame = first_ + std::min(static_cast<int>(place), available - 1);
      ++k;
    }
    return frames;
  }

  const Selection& selection_;
  const Timing& timing_;
  double slack_;
  double end_;
  int first_;
  int limit_;
};

std::vector<int> checked_indices(const std::vector<std::int64_t>& indices, const Timing& timing) {
  const int count = timing.frame_count();
  std::vector<int> frames;
  for (const std::int64_t given : indices) {
    if (given < -count || given >= count) {
      throw std::out_of_range("frame " + std::to_string(given) +
                              " is out of range: " + describe(timing));
    }
    frames.push_back(static_cast<int>(given < 0 ? given + count : given));
  }
  return frames;
}

// Of two that are equally near, the earlier.
std::vector<int> nearest_frames(const std::vector<double>& times, std::optional<double> tolerance,
                                const Timing& timing) {
  constexpr double kRoundingError = 1e-9;
  std::vector<int> frames;
  for (const double time : times) {
    auto at = std::lower_bound(timing.times.begin(), timing.times.end() - 1, time);
    if (at != timing.times.begin() && time - at[-1] <= *at - time) --at;
    if (tolerance && std::abs(*at - time) > *tolerance + kRoundingError) {
      throw std::out_of_range("no frame is within the tolerance of " + std::to_string(*tolerance) +
                              " s from " + std::to_string(time) + " s: the nearest is at " +
                              std::to_string(*at) + " s, and " + describe(timing));
    }
    frames.push_back(static_cast<int>(at - timing.times.begin()));
  }
  return frames;
}

}  // namespace

std::optional<std::int64_t> Selection::known_length() const {
  if (!indices.empty()) return std::ssize(indices.front());
  if (!times.empty()) return std::ssize(times.front());
  return frames;
}

std::int64_t Selection::total_length(const Timing& timing) const {
  const auto known = known_length();
  const std::int64_t length = known ? *known : Span(*this, timing).length();
  check_frame_count(length);
  return length * static_cast<std::int64_t>(std::max(
                      {indices.size(), times.size(), static_cast<std::size_t>(clips.value_or(1))}));
}

void Selection::for_each_clip(const Timing& timing, Random& random,
                              const std::function<void(std::vector<int>)>& take) const {
  for (const auto& clip : indices) take(checked_indices(clip, timing));
  for (const auto& clip : times) take(nearest_frames(clip, tolerance, timing));
  if (!indices.empty() || !times.empty()) return;
  const Span span(*this, timing);
  for (int number = 0; number < clips.value_or(1); ++number) take(span.clip(number, random));
}

std::vector<std::vector<int>> Selection::choose(const Timing& timing, Random& random) const {
  std::vector<std::vector<int>> result;
  result.reserve(clips.value_or(1));
  for_each_clip(timing, random, [&](std::vector<int> clip) { result.push_back(std::move(clip)); });
  return result;
}

}  // namespace feedline::av
