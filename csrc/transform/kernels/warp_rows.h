#pragma once

#include <cstdint>
#include <span>

#include "transform/pixels.h"

// Samples an image along a line. `layers` are one with all the channels, or one for each.
namespace feedline {

// The first point, and the step to each next one.
struct Ray {
  double x;
  double y;
  double step_x;
  double step_y;
};

// The same, times 2 to the power `shift`.
struct FixedRay {
  std::int64_t x;
  std::int64_t y;
  std::int64_t step_x;
  std::int64_t step_y;
  int shift;
};

// `count` samples in each plane, the first plane's at `first`.
struct RowTarget {
  std::uint8_t* first;
  std::ptrdiff_t plane_bytes;
  int count;
};

// How far inside the image filter_along needs its points, with some room for its rounding.
constexpr double vector_margin(int taps) { return taps / 2.0 - 0.25; }

// For ordinary bands in under 2 GB, with 2 or 4 taps each way.
void filter_along(std::span<const Pixels> layers, Ray ray, int taps, RowTarget target);

// Every point must be inside. The first is for ordinary bands in under 2 GB.
void pick_along(std::span<const Pixels> layers, FixedRay ray, RowTarget target);
void pick_along_reference(std::span<const Pixels> layers, FixedRay ray, RowTarget target);

}  // namespace feedline
