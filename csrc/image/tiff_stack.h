#pragma once

#include <cstdint>

#include "image/tiff_page.h"

namespace feedline {

// tifffile, ImageJ and microscopes store one image's bands as equal pages of one sample a pixel.
struct TiffStack {
  enum class Axis : std::uint8_t {
    kBands,
    kRows,  // tifffile's way with (height, width, bands): each page is width by bands
    kUnknown,
  };

  int pages = 1;
  Axis axis = Axis::kBands;  // what the pages count
  bool is_declared = false;  // otherwise they may as well be the pages of a document
  bool is_damaged = false;
};

// `file` is at its first page, and stays there.
TiffStack find_stack(const TiffFile& file);

// Moves to the next page that is no overview or mask. Returns false if there is none.
bool next_full_page(TiffFile& file);

}  // namespace feedline
