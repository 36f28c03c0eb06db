#pragma once

#include "transform/pixels.h"

namespace feedline {

// Both sides of `kernel` are odd. The picture is reflected at its edges.
void gaussian_blur(Planes& planes, Size kernel, double sigma);

}  // namespace feedline
