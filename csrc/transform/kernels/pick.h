#pragma once

#include "transform/kernels/resample.h"

namespace feedline {

// For work in which every pixel has one tap: crops, flips and nearest resizes. It copies samples of
// any type, bit for bit.
void pick(const Resampling& work);
void pick_reference(const Resampling& work);

}  // namespace feedline
