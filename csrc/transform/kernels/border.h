#pragma once

#include <cstdint>
#include <vector>

#include "transform/pixels.h"

namespace feedline {

enum class Border : std::uint8_t { kConstant, kEdge, kReflect, kSymmetric };

// A value for each channel.
using Fill = std::vector<double>;

// The pixel that stands in for `index`, which may lie outside [0, size). It is -1 for kConstant.
int border_index(int index, int size, Border border);

// Places an image at (to.x, to.y) on a larger one of to.width by to.height.
struct Pad {
  Rect to;
  Border border = Border::kConstant;
  Fill fill;

  // What making `part` of the result reads of an image of size `whole`. It is never empty.
  Rect reach(Size whole, Rect part) const;
  // `planes` hold reach(whole, part).
  Planes apply(const Planes& planes, Size whole, Rect part) const;
};

}  // namespace feedline
