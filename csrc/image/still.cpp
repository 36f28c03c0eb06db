#include "image/still.h"

#include <algorithm>
#include <cstddef>
#include <string>

#include "core/bytes.h"
#include "core/error.h"
#include "core/limits.h"
#include "image/formats.h"

namespace feedline {
namespace {

using Opener = std::unique_ptr<Still> (*)(ByteSpan);

bool has_brand(ByteSpan bytes, std::initializer_list<std::string_view> names) {
  if (!has_at(bytes, 4, "ftyp")) return false;
  const std::size_t end = std::min<std::size_t>(big_endian(bytes, 0, 4), bytes.size());
  for (std::size_t brand = 8; brand < end; brand += 4) {
    if (std::ranges::any_of(names, [&](auto name) { return has_at(bytes, brand, name); })) {
      return true;
    }
  }
  return false;
}

Opener opener_for(ByteSpan bytes) {
  if (bytes.empty()) throw DecodeError("the file is empty");
  if (has_at(bytes, 0, "\xFF\xD8")) return open_jpeg;
  if (has_at(bytes, 0, "\x89PNG")) return open_png;
  if (has_at(bytes, 0, "RIFF") && has_at(bytes, 8, "WEBP")) return open_webp;
  if (has_at(bytes, 0, "GIF87a") || has_at(bytes, 0, "GIF89a")) return open_gif;
  if (has_at(bytes, 0, "BM")) return open_bmp;
  if (is_tiff(bytes)) return open_tiff;
  if (has_brand(bytes, {"avif", "avis"})) return open_avif;
  if (has_brand(bytes, {"heic", "heix", "heim", "heis", "mif1"})) return open_heif;
  if (has_at(bytes, 4, "jP  \r\n\x87\n") || has_at(bytes, 0, "\xFF\x4F\xFF\x51"))
    return open_jpeg2000;
  if (is_netpbm(bytes)) return open_netpbm;
  throw DecodeError("not a JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF, HEIF, JPEG 2000 or Netpbm image");
}

}  // namespace

bool is_tiff(ByteSpan bytes) {
  const std::uint32_t version =
      has_at(bytes, 0, "II") ? little_endian(bytes, 2, 2) : big_endian(bytes, 2, 2);
  return (has_at(bytes, 0, "II") || has_at(bytes, 0, "MM")) && (version == 42 || version == 43);
}

void check_band_count(int count) {
  if (count <= kMaxBands) return;
  throw DecodeError("the image has more bands than the limit of " + std::to_string(kMaxBands));
}

DecodedRegion Still::decode_region(Mode mode, Rect /*region*/, int /*shrink*/, Task& task) {
  const Size size = info().stored;
  const Bands bands = info().bands_in(mode);
  const auto stride = static_cast<std::ptrdiff_t>(size.width * bands.bytes());
  // Other modes take at most four bytes a pixel, which max_pixels bounds.
  if (mode == Mode::kUnchanged) check_output_size(static_cast<std::size_t>(stride) * size.height);
  Buffer storage(static_cast<std::size_t>(stride) * size.height);
  decode(mode, storage.data(), task);
  const Pixels pixels{storage.data(), stride, size, bands.count, {}, {}, bands.dtype};
  return {pixels, std::move(storage)};
}

void check_still_signature(ByteSpan start) { opener_for(start); }

std::unique_ptr<Still> open_still(ByteSpan bytes) { return opener_for(bytes)(bytes); }

}  // namespace feedline
