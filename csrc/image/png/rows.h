#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/buffer.h"

namespace feedline::png {

// Numbered as in the file.
enum class RowFilter : std::uint8_t { kNone, kSub, kUp, kAverage, kPaeth };

// An image's rows as the file stores them, each after a byte for its filter. A row of zeros lies
// above the first, as the filters assume.
class Rows {
 public:
  Rows(std::size_t row_bytes, int height)
      : stride_(static_cast<std::ptrdiff_t>(row_bytes) + 1), storage_((height + 1) * stride_) {
    std::fill_n(storage_.data(), stride_, 0);
  }

  std::ptrdiff_t stride() const { return stride_; }
  std::uint8_t* row(int y) const { return storage_.data() + (y + 1) * stride_ + 1; }
  RowFilter filter(int y) const { return static_cast<RowFilter>(row(y)[-1]); }
  Buffer release() && { return std::move(storage_); }

 private:
  std::ptrdiff_t stride_;
  Buffer storage_;
};

}  // namespace feedline::png
