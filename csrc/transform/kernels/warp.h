#pragma once

#include <span>

#include "transform/kernels/border.h"
#include "transform/pixels.h"
#include "transform/view.h"

namespace feedline {

// Makes an image of `size` whose point p is the old one's `backward`(p), as Pillow samples it.
struct Warp {
  Affine backward;
  Size size;
  Filter filter = Filter::kNearest;
  Fill fill;

  // What making `part` of the result reads of an image of size `whole`. It is never empty.
  Rect reach(Size whole, Rect part) const;
  // `layers` hold reach(whole, part): one with all the channels, or one for each.
  Planes apply(std::span<const Pixels> layers, Size whole, Rect part) const;
  // In doubles, a pixel at a time. The other is within one level of it, and equal for kNearest.
  Planes apply_reference(std::span<const Pixels> layers, Size whole, Rect part) const;
};

}  // namespace feedline
