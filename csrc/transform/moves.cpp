#include "transform/moves.h"

namespace feedline {

Mapping mapping_of(const Move& move, Size before) {
  const double width = before.width;
  const double height = before.height;
  return std::visit(
      Overloaded{
          [](const Crop& crop) {
            return Mapping{{.x0 = -1.0 * crop.inside.x, .y0 = -1.0 * crop.inside.y},
                           crop.inside.size()};
          },
          [&](const Resize& to) {
            return Mapping{{.xx = to.size.width / width, .yy = to.size.height / height}, to.size};
          },
          [&](const Flip& flip) {
            return Mapping{
                flip.vertically ? Affine{.yy = -1, .y0 = height} : Affine{.xx = -1, .x0 = width},
                before};
          },
          [&](const Transpose&) {
            return Mapping{{.xx = 0, .xy = 1, .yx = 1, .yy = 0}, {before.height, before.width}};
          },
          [](const Pad& pad) {
            return Mapping{{.x0 = 1.0 * pad.to.x, .y0 = 1.0 * pad.to.y}, pad.to.size()};
          },
          [](const Warp& warp) { return Mapping{warp.backward.inverse(), warp.size}; },
      },
      move);
}

}  // namespace feedline
