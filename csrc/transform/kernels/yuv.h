#pragma once

#include "transform/pixels.h"

namespace feedline {

struct YuvMatrix {
  double red_weight;
  double blue_weight;
  bool full_range;
};

void yuv_to_rgb(Planes& planes, YuvMatrix matrix);

// `plane` holds 16-bit samples, of which the low `bits` count.
Planes to_eight_bits(const Pixels& plane, int bits);

}  // namespace feedline
