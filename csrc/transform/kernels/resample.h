#pragma once

#include "transform/pixels.h"
#include "transform/taps.h"

namespace feedline {

struct Resampling {
  const Pixels& from;
  const Taps& across;
  const Taps& down;
  bool transpose;
  Planes& into;
  int first_channel;
};

// Vectorised, in fixed point. It is within one level of the reference, and exact where
// every pixel has one tap.
void resample(const Resampling& work);
// In floats. It also serves rows too short for a vector, and over a thousand taps across.
void resample_reference(const Resampling& work);

}  // namespace feedline
