#pragma once

#include <cstdint>

#include "image/still.h"

namespace feedline {

// What must be known before OpenJPEG is asked. Reading a header, it takes memory for every
// component of every tile, and it says nothing of a palette until it has decoded.
struct Jpeg2000Header {
  explicit Jpeg2000Header(ByteSpan file);

  bool is_boxed;  // JP2 or JPX, and not a bare codestream
  bool has_palette = false;
  bool has_end_mark = false;
  bool is_subsampled = false;
  bool has_offset = false;  // from the origin of the reference grid
  Size size;
  Bands bands;
  std::int64_t tiles = 0;
};

}  // namespace feedline
