#pragma once

#include <vector>

#include "transform/pixels.h"
#include "transform/view.h"

namespace feedline {

constexpr double filter_support(Filter filter) {
  if (filter == Filter::kLanczos) return 3;
  return filter == Filter::kBicubic ? 2 : 1;
}

// Which samples make each pixel along one axis of a view, and by what weights. They are Pillow's:
// the filter widens as the picture shrinks, and stops at the box.
struct Taps {
  // `samples` is how many there are on `grid`.
  Taps(const Axis& axis, Filter filter, Grid grid, int samples);

  int outputs() const { return static_cast<int>(first.size()); }

  // Output i is the sum over k < count of weights[i * count + k] * sample[first[i] + k].
  // No index is outside [begin, end).
  int count = 1;
  std::vector<int> first;
  std::vector<float> weights;
  int begin = 0;
  int end = 0;
};

}  // namespace feedline
