#pragma once

#include <variant>

#include "transform/kernels/border.h"
#include "transform/kernels/warp.h"
#include "transform/view.h"

namespace feedline {

struct Crop {
  Rect inside;
};
struct Resize {
  Size size;
  Filter filter;
};
struct Flip {
  bool vertically;
};
struct Transpose {};

// One change of geometry. An image's moves are all that its boxes, masks and pairs need to follow.
using Move = std::variant<Crop, Resize, Flip, Transpose, Pad, Warp>;

// Where a move takes the points of an image, and the size that it leaves.
struct Mapping {
  Affine forward;
  Size size;
};

Mapping mapping_of(const Move& move, Size before);

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace feedline
