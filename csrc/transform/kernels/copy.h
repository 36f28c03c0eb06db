#pragma once

#include "transform/kernels/resample.h"

namespace feedline {

// Does the work if it only copies a plane's samples along its rows, once each or twice, as for the
// luma and chroma of a frame that is not resized. Returns false otherwise.
bool try_copying(const Resampling& work);

}  // namespace feedline
