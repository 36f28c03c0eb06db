#pragma once

// What decoders share to give an image's stored bands, or to say why a mode cannot have them.

#include <cstdint>

#include "image/layout.h"

namespace feedline {

// The smallest integer type for samples of 1 to 64 bits.
Dtype integer_dtype(int bits, bool is_signed = false);

// Grey, grey with alpha, RGB or RGBA, for 1 to 4 bands.
constexpr Layout layout_of(int band_count) { return static_cast<Layout>(band_count - 1); }

// Copies the bands of layout_of(bands.count) from `count` pixels of the same type, which are RGB or
// RGBA as `channels` says.
void take_bands(const std::uint8_t* colours, int channels, std::size_t count, Bands bands,
                std::uint8_t* out);

// In place, as Pillow does. Alpha is the last of the channels.
void unpremultiply(std::span<std::uint8_t> levels, std::size_t channels);

// Throws the DecodeError for bands that `mode`, which converts, can make no sense of.
[[noreturn]] void refuse_to_convert(Bands bands, Mode mode);

}  // namespace feedline
