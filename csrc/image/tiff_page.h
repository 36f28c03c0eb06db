#pragma once

#include <cstddef>
#include <cstdint>

#include "image/still.h"
#include "image/tiff_file.h"

namespace feedline {

// Where samples go. The steps are in bytes, and the samples of a pixel lie side by side.
struct SampleTarget {
  std::uint8_t* data;
  std::size_t pixel_step;
  std::size_t row_step;
};

// The samples of a file's present page.
struct TiffPage {
  explicit TiffPage(const TiffFile& file);
  bool operator==(const TiffPage&) const = default;

  // The smallest type that holds the samples, if they are readable.
  Dtype dtype() const;

  // Writes the first `count` samples of each pixel, as dtype().
  void read(const TiffFile& file, int count, const SampleTarget& target, Task& task) const;

  Size size;
  int samples;
  int bits;
  int format;
  int photometric;
  bool is_planar;
};

}  // namespace feedline
