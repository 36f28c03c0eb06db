#pragma once

#include <png.h>

#include <array>

#include "core/bytes.h"
#include "image/png/header.h"
#include "image/png/rows.h"

namespace feedline::png {

// A file as libpng reads it. Throws DecodeError.
class Library {
 public:
  explicit Library(ByteSpan file);

  const Header& header() const { return header_; }
  Orientation orientation() const;
  // The file from its first IDAT chunk on.
  ByteSpan pixel_chunks() const { return pixel_chunks_; }

  // Writes every row, unfiltered and not interlaced. Call it once.
  void read(const Rows& rows, Task& task);

 private:
  struct Handles {
    Handles() = default;
    Handles(const Handles&) = delete;
    Handles& operator=(const Handles&) = delete;
    ~Handles() { png_destroy_read_struct(&png, &info, nullptr); }

    png_structp png = nullptr;
    png_infop info = nullptr;
  };

  template <typename Calls>
  void guard(const Calls& calls);

  ByteCursor input_;
  std::array<char, 200> message_{};
  Handles handles_;
  Header header_;
  ByteSpan pixel_chunks_;
};

}  // namespace feedline::png
