#pragma once

#include <algorithm>
#include <vector>

#include "core/array_spec.h"
#include "transform/geometry.h"

namespace feedline {

// The type, layout and scaling of a finished image.
struct TensorFormat {
  Dtype dtype = Dtype::kUint8;
  bool channels_last = true;
  // A float is (level / white - mean) / deviation. Channels past the last entry take that one.
  std::vector<double> mean{0, 0, 0, 0};
  std::vector<double> deviation{1, 1, 1, 1};
  double white = 255;

  static TensorFormat as_stored(Dtype dtype) { return {.dtype = dtype, .white = 1}; }
  bool operator==(const TensorFormat&) const = default;

  bool shifts_zero() const {
    return std::ranges::any_of(mean, [](double each) { return each != 0; });
  }
  double value(double level, int channel) const {
    const std::size_t c = std::min<std::size_t>(channel, mean.size() - 1);
    return is_float(dtype) ? (level / white - mean[c]) / deviation[c] : level;
  }
  double level(double value, int channel) const {
    const std::size_t c = std::min<std::size_t>(channel, mean.size() - 1);
    return is_float(dtype) ? (value * deviation[c] + mean[c]) * white : value;
  }

  ArraySpec spec(Size size, int channels) const {
    if (channels_last) return {dtype, {size.height, size.width, channels}};
    return {dtype, {channels, size.height, size.width}};
  }
};

}  // namespace feedline
