#include "image/layout.h"

#include <cstring>

#include "core/error.h"
#include "transform/kernels/colour.h"

namespace feedline {
namespace {

using Rgba = std::array<std::uint8_t, 4>;

std::uint8_t multiply(int a, int b) {
  const int product = a * b + 128;
  return static_cast<std::uint8_t>((product + (product >> 8)) >> 8);
}

template <int kStep, typename Read>
void convert(const std::uint8_t* in, std::size_t count, Mode mode, std::uint8_t* __restrict out,
             const Read& read) {
  if (mode == Mode::kRgb) {
    for (std::size_t i = 0; i < count; ++i) {
      const Rgba pixel = read(in + i * kStep);
      for (int c = 0; c < 3; ++c) out[i * 3 + c] = pixel[c];
    }
  } else if (mode == Mode::kRgba) {
    for (std::size_t i = 0; i < count; ++i)
      std::memcpy(out + i * 4, read(in + i * kStep).data(), 4);
  } else {
    for (std::size_t i = 0; i < count; ++i) {
      const Rgba pixel = read(in + i * kStep);
      out[i] = grey_level(pixel[0], pixel[1], pixel[2]);
    }
  }
}

}  // namespace

void refuse_as_mask() {
  throw DecodeError("a mask must be a palette picture, or a grey one of at most 8 bits");
}

void convert_pixels(const std::uint8_t* in, Layout layout, std::size_t count, Mode mode,
                    std::uint8_t* out, const Palette* palette) {
  using Pixel = const std::uint8_t*;
  if (mode == Mode::kIndex && channel_count(layout) > 2) refuse_as_mask();
  const bool is_coded =
      layout == Layout::kInks || (layout == Layout::kPalette && mode != Mode::kIndex);
  if (!is_coded && channel_count(layout) == channel_count(mode)) {
    std::memcpy(out, in, count * channel_count(mode));
    return;
  }
  switch (layout) {
    case Layout::kGrey:
      return convert<1>(in, count, mode, out, [](Pixel p) { return Rgba{p[0], p[0], p[0], 255}; });
    case Layout::kGreyAlpha:
      return convert<2>(in, count, mode, out, [](Pixel p) { return Rgba{p[0], p[0], p[0], p[1]}; });
    case Layout::kRgb:
      return convert<3>(in, count, mode, out, [](Pixel p) { return Rgba{p[0], p[1], p[2], 255}; });
    case Layout::kRgba:
      return convert<4>(in, count, mode, out, [](Pixel p) { return Rgba{p[0], p[1], p[2], p[3]}; });
    case Layout::kPalette:
      return convert<1>(in, count, mode, out, [&](Pixel p) { return (*palette)[p[0]]; });
    case Layout::kInks:
      return convert<4>(in, count, mode, out, [](Pixel p) {
        return Rgba{multiply(p[0], p[3]), multiply(p[1], p[3]), multiply(p[2], p[3]), 255};
      });
  }
}

}  // namespace feedline
