#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "image/layout.h"

namespace feedline::png {

// What the chunks before the pixels say.
struct Header {
  Size size;
  Layout layout = Layout::kRgb;
  int depth = 8;  // bits a sample
  bool is_interlaced = false;
  Palette palette;
  // The stored samples of the one transparent colour, in an image without palette or alpha.
  std::optional<std::array<std::uint16_t, 3>> colour_key;

  Bands bands() const {
    return {channel_count(layout), depth > 8 ? Dtype::kUint16 : Dtype::kUint8};
  }
  // What the first `count` pixels of a row take in the file.
  std::size_t bytes_of(std::size_t count) const {
    return (count * channel_count(layout) * depth + 7) / 8;
  }
};

}  // namespace feedline::png
