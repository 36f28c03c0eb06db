#include "image/png/convert.h"

#include <bit>
#include <cstring>
#include <vector>

#include "transform/kernels/vectorised.h"

namespace feedline::png {
namespace {

// It writes whole bytes' worth, so up to seven samples too many.
template <int kDepth>
FEEDLINE_VECTORISED void unpack(const std::uint8_t* in, std::size_t count, std::uint8_t scale,
                                std::uint8_t* __restrict out) {
  constexpr int kPerByte = 8 / kDepth;
  for (std::size_t i = 0; i < (count + kPerByte - 1) / kPerByte; ++i) {
    for (int k = 0; k < kPerByte; ++k)
      out[i * kPerByte + k] = (in[i] >> (8 - kDepth * (k + 1)) & ((1 << kDepth) - 1)) * scale;
  }
}

FEEDLINE_VECTORISED void take_high_bytes(const std::uint8_t* in, std::size_t count,
                                         std::uint8_t* __restrict out) {
  for (std::size_t i = 0; i < count; ++i) out[i] = in[2 * i];
}

FEEDLINE_VECTORISED void swap_bytes(const std::uint8_t* in, std::size_t count,
                                    std::uint8_t* __restrict out) {
  static_assert(std::endian::native == std::endian::little);
  for (std::size_t i = 0; i < count; ++i) {
    out[2 * i] = in[2 * i + 1];
    out[2 * i + 1] = in[2 * i];
  }
}

// The transparent pixel's bytes, once samples of less than eight bits are unpacked.
std::vector<std::uint8_t> key_bytes(const Header& header, int scale) {
  std::vector<std::uint8_t> bytes;
  if (!header.colour_key) return bytes;
  for (int c = 0; c < channel_count(header.layout); ++c) {
    const int sample = (*header.colour_key)[c] & ((1 << header.depth) - 1);
    if (header.depth == 16) bytes.push_back(sample >> 8);
    bytes.push_back(sample * scale);
  }
  return bytes;
}

void apply_key(ByteSpan key, const std::uint8_t* pixels, std::size_t count, std::uint8_t* rgba) {
  for (std::size_t i = 0; i < count; ++i, pixels += key.size()) {
    if (pixels[0] == key[0] && std::equal(key.begin(), key.end(), pixels)) rgba[4 * i + 3] = 0;
  }
}

}  // namespace

bool is_stored_as(const Header& header, Mode mode) {
  if (header.depth != 8) return false;
  if (header.layout == Layout::kPalette) return mode == Mode::kIndex || mode == Mode::kUnchanged;
  return mode == Mode::kUnchanged || channel_count(header.layout) == channel_count(mode);
}

void convert(const Header& header, const Rows& rows, Rect region, Mode mode, std::uint8_t* out,
             Task& task) {
  const std::size_t count = region.width;
  const std::size_t samples = count * channel_count(header.layout);
  const bool keeps_values =
      mode == Mode::kIndex || mode == Mode::kUnchanged || header.layout == Layout::kPalette;
  const int scale = keeps_values || header.depth >= 8 ? 1 : 255 / ((1 << header.depth) - 1);
  const std::vector<std::uint8_t> key = key_bytes(header, scale);
  const Buffer narrow(samples);
  for (int y = region.y; y < region.y + region.height; ++y) {
    task.check_cancelled();
    const std::uint8_t* stored = rows.row(y) + header.bytes_of(region.x);
    if (header.depth == 1) unpack<1>(stored, samples, scale, narrow.data());
    if (header.depth == 2) unpack<2>(stored, samples, scale, narrow.data());
    if (header.depth == 4) unpack<4>(stored, samples, scale, narrow.data());
    const std::uint8_t* pixels = header.depth < 8 ? narrow.data() : stored;
    if (mode == Mode::kUnchanged) {
      if (header.depth == 16) {
        swap_bytes(pixels, samples, out);
      } else {
        std::memcpy(out, pixels, samples);
      }
      out += count * header.bands().bytes();
      continue;
    }
    if (header.depth == 16) take_high_bytes(pixels, samples, narrow.data());
    convert_pixels(header.depth == 16 ? narrow.data() : pixels, header.layout, count, mode, out,
                   &header.palette);
    if (mode == Mode::kRgba && !key.empty()) apply_key(key, pixels, count, out);
    out += count * channel_count(mode);
  }
}

}  // namespace feedline::png
