#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "transform/moves.h"

namespace feedline {

struct Box {
  std::array<float, 4> corners;  // x1, y1, x2, y2
  std::int64_t number;           // its place among those given

  float width() const { return corners[2] - corners[0]; }
  float height() const { return corners[3] - corners[1]; }
  void cut_to(Size size);
};

// What goes through an image's geometry with it, in the upright image's pixels.
struct Annotations {
  std::optional<std::vector<Box>> boxes;
  std::vector<std::array<float, 2>> keypoints;
  // Crops start at multiples of this where they are free to, for a paired image that is so many
  // times smaller.
  int grain = 1;
  // What the next move pads masks with, and what each one so far did.
  double mask_fill = 0;
  std::vector<double> mask_fills;

  // A box becomes the upright one round its moved corners, cut to the image. One that is
  // empty or inside out has no area afterwards.
  void follow(const Mapping& mapping);
};

}  // namespace feedline
