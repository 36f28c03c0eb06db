#pragma once

// One plane of samples as a JPEG of its own.

#include <string>

#include "image/still.h"

namespace feedline::jpeg {

// A baseline JPEG of one channel, with all its coefficients rounded to multiples of `step`. The
// mean squared error is then about step * step / 12 at most, whatever the image.
std::string encode_plane(const Pixels& plane, int step);

// Throws DecodeError for any other kind of JPEG, or one larger than `most`.
DecodedRegion decode_plane(ByteSpan bytes, Size most);

}  // namespace feedline::jpeg
