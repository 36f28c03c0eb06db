#include "image/bands.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "core/error.h"

namespace feedline {

Dtype integer_dtype(int bits, bool is_signed) {
  if (bits <= 8) return is_signed ? Dtype::kInt8 : Dtype::kUint8;
  if (bits <= 16) return is_signed ? Dtype::kInt16 : Dtype::kUint16;
  if (bits <= 32) return is_signed ? Dtype::kInt32 : Dtype::kUint32;
  return is_signed ? Dtype::kInt64 : Dtype::kUint64;
}

void take_bands(const std::uint8_t* colours, int channels, std::size_t count, Bands bands,
                std::uint8_t* out) {
  if (channels == bands.count) {
    std::memcpy(out, colours, count * bands.bytes());
    return;
  }
  const auto take = [&]<typename Sample>(const Sample* in) {
    auto* samples = reinterpret_cast<Sample*>(out);
    for (int c = 0; c < bands.count; ++c) {
      const int from = bands.count == 2 && c == 1 ? 3 : c;
      for (std::size_t i = 0; i < count; ++i)
        samples[i * bands.count + c] = in[i * channels + from];
    }
  };
  if (bands.dtype == Dtype::kUint8) return take(colours);
  take(reinterpret_cast<const std::uint16_t*>(colours));
}

void unpremultiply(std::span<std::uint8_t> levels, std::size_t channels) {
  for (std::size_t i = 0; i < levels.size(); i += channels) {
    const int alpha = levels[i + channels - 1];
    for (std::uint8_t& level : levels.subspan(i, channels - 1)) {
      level = alpha == 0 ? 0 : std::min(level * 255 / alpha, 255);
    }
  }
}

void refuse_to_convert(Bands bands, Mode mode) {
  if (mode == Mode::kIndex) refuse_as_mask();
  const char* kind = is_float(bands.dtype) ? "float" : is_unsigned(bands.dtype) ? "uint" : "int";
  throw DecodeError(
      "an image with " + std::to_string(bands.count) +
      (bands.count == 1 ? " band of " : " bands of ") + kind +
      std::to_string(8 * item_size(bands.dtype)) +
      " cannot be converted to 8-bit colour or grey; read it with mode=\"unchanged\"");
}

}  // namespace feedline
