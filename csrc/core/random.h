#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

namespace feedline {

// SplitMix64 with our own distributions: the standard library's differ between compilers.
// Saved loader states replay these draws, so their values never change.
class Random {
 public:
  explicit Random(std::uint64_t key) : state_(scramble(key)) {}

  std::uint64_t bits() { return scramble(state_ += 0x9E3779B97F4A7C15ULL); }

  // In [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  bool chance(double probability) { return uniform() < probability; }

  // In [0, count).
  std::int64_t below(std::int64_t count) {
    return static_cast<std::int64_t>((static_cast<__uint128_t>(bits()) * count) >> 64);
  }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  static std::uint64_t scramble(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
    return x ^ (x >> 31);
  }

  std::uint64_t state_;
};

}  // namespace feedline
