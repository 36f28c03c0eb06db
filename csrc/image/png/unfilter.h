#pragma once

#include "image/png/rows.h"

namespace feedline::png {

// The first `bytes` bytes of the rows [top, bottom). Unless the top one's filter ignores it, the
// row above them is unfiltered already.
struct Unfiltering {
  const Rows& rows;
  int top;
  int bottom;
  std::ptrdiff_t bytes;
  int pixel_bytes;  // 1, 2, 3, 4, 6 or 8
};

// Both work in place, and change no other byte.
void unfilter(const Unfiltering& work);
void unfilter_reference(const Unfiltering& work);

}  // namespace feedline::png
