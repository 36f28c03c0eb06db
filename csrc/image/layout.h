#pragma once

#include <array>
#include <cstdint>

#include "image/still.h"

namespace feedline {

// kInks is CMYK with 255 for no ink, as Adobe stores it.
enum class Layout : std::uint8_t { kGrey, kGreyAlpha, kRgb, kRgba, kPalette, kInks };

// RGBA. An index past the colours that a file lists is black.
class Palette : public std::array<std::array<std::uint8_t, 4>, 256> {
 public:
  Palette() : array() { fill({0, 0, 0, 255}); }
};

constexpr int channel_count(Layout layout) {
  constexpr std::array kCounts{1, 2, 3, 4, 1, 4};
  return kCounts[static_cast<int>(layout)];
}

// Converts 8-bit pixels as Pillow does: alpha is dropped, never blended.
// Throws DecodeError when colours are asked for as indices.
void convert_pixels(const std::uint8_t* in, Layout layout, std::size_t count, Mode mode,
                    std::uint8_t* out, const Palette* palette = nullptr);

// Throws the DecodeError for a picture that cannot be a mask.
[[noreturn]] void refuse_as_mask();

}  // namespace feedline
