#include "transform/kernels/resample_taps.h"

#include <algorithm>
#include <cmath>

namespace feedline {
namespace {

constexpr int kMostNarrowTaps = 32;
constexpr int kNarrowBits = 14;

int bits_that_fit(const std::vector<float>& weights, int most_bits) {
  float largest = 0;
  for (const float weight : weights) largest = std::max(largest, std::abs(weight));
  int bits = most_bits;
  while (bits > kNarrowBits && std::ldexp(largest, bits) > 32000) --bits;
  return bits;
}

// Rounding the running sum keeps errors from adding up. It starts at one, to stay positive.
template <typename Real, typename Store>
void round_weights(const Taps& taps, int bits, const Store& store) {
  const int one = 1 << bits;
  const int count = taps.count;
  for (std::size_t at = 0; at < taps.weights.size(); at += count) {
    Real sum = Real{0.5} + static_cast<Real>(one);
    int given = one;
    for (int k = 0; k < count; ++k) {
      sum += taps.weights[at + k] * static_cast<Real>(one);
      const int total = k + 1 == count ? 2 * one : static_cast<int>(sum);
      store(at + k, k, static_cast<std::uint16_t>(total - given));
      given = total;
    }
  }
}

}  // namespace

FixedTaps::FixedTaps(const Taps& taps, int most_bits)
    : count(taps.count),
      is_wide(count > kMostNarrowTaps),
      bits(is_wide ? bits_that_fit(taps.weights, most_bits) : kNarrowBits),
      first((taps.first.size() + kPaddedTo - 1) / kPaddedTo * kPaddedTo, taps.first.back()),
      weights(first.size() * count) {
  std::ranges::copy(taps.first, first.begin());
  if (is_wide) {
    round_weights<double>(taps, bits, [&](std::size_t at, int k, std::uint32_t weight) {
      weights[at - k % 2] |= weight << (k % 2 * 16);
    });
  } else {
    round_weights<float>(taps, bits, [&](std::size_t at, int /*k*/, std::uint32_t weight) {
      weights[at] = weight * 0x10001U;
    });
  }
}

}  // namespace feedline
