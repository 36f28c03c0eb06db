#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "core/random.h"

namespace feedline::av {

// When the frames of a video are shown.
struct Timing {
  std::vector<double> times;  // by frame, in seconds from the first
  std::vector<int> keyframes;
  double duration = 0;

  int frame_count() const { return static_cast<int>(times.size()); }
};

// Matroska rounds times to milliseconds, so a frame counts as shown this much before its time.
inline double time_slack(double frame_seconds) { return std::min(1.1e-3, frame_seconds / 4); }

enum class Start : std::uint8_t { kFixed, kRandom, kKeyframe, kCenter };
// What a clip does when it runs past the end.
enum class Short : std::uint8_t { kRepeat, kLoop, kError };

// The arguments of `decode_video` that choose frames. Python has checked them.
struct Selection {
  std::vector<std::vector<std::int64_t>> indices;  // of each clip
  std::vector<std::vector<double>> times;          // likewise; if both are empty, the rest decides
  std::optional<double> tolerance;
  std::optional<int> frames;
  int stride = 1;
  std::optional<double> fps;
  bool spread = false;
  Start start_kind = Start::kFixed;
  double start = 0;
  std::optional<double> end;
  Short when_short = Short::kRepeat;
  std::optional<int> clips;  // if set, the result has an axis for them

  std::optional<std::int64_t> known_length() const;
  // The frames of all clips, counted without choosing them. Throws DecodeError past kMaxFrames.
  std::int64_t total_length(const Timing& timing) const;
  // Returns the frames of each clip. Throws std::out_of_range.
  std::vector<std::vector<int>> choose(const Timing& timing, Random& random) const;
  // Likewise, holding only one clip at a time.
  void for_each_clip(const Timing& timing, Random& random,
                     const std::function<void(std::vector<int>)>& take) const;
};

}  // namespace feedline::av
