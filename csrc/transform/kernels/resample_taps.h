#pragma once

#include <cstdint>
#include <vector>

#include "transform/taps.h"

namespace feedline {

// Taps in fixed point, whose weights add up to exactly one. Outputs are padded to whole strips.
struct FixedTaps {
  static constexpr int kPaddedTo = 16;

  // The weights of a wide filter get as many fractional bits as fit, up to `most_bits`.
  FixedTaps(const Taps& taps, int most_bits);

  int count;
  // Whether terms that are rounded to 16 bits could add up to an error of a level.
  bool is_wide;
  int bits;
  std::vector<int> first;
  // Two of 16 bits in each, as broadcasting 32 bits needs no shuffle: a weight and, in a wide
  // filter, the next. Otherwise it is the same again.
  std::vector<std::uint32_t> weights;
};

}  // namespace feedline
