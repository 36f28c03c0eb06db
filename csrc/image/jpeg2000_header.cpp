#include "image/jpeg2000_header.h"

#include <algorithm>

#include "core/bytes.h"
#include "core/error.h"
#include "image/bands.h"
#include "image/boxes.h"

namespace feedline {
namespace {

[[noreturn]] void throw_damaged() {
  throw DecodeError("cannot decode the JPEG 2000: the file is truncated or damaged");
}

}  // namespace

Jpeg2000Header::Jpeg2000Header(ByteSpan file) : is_boxed(!has_at(file, 0, "\xFF\x4F")) {
  const ByteSpan stream = is_boxed ? find_box(file, "jp2c") : file;
  has_palette = is_boxed && !find_box(find_box(file, "jp2h"), "pclr").empty();
  has_end_mark = as_text(stream).ends_with("\xFF\xD9");

  // The SIZ segment, which comes first.
  constexpr std::size_t kComponentsAt = 42;
  const std::size_t count = big_endian(stream, 40, 2);
  if (!has_at(stream, 0, "\xFF\x4F\xFF\x51") || count == 0 ||
      stream.size() < kComponentsAt + 3 * count) {
    throw_damaged();
  }
  tiles = 1;
  for (const int axis : {0, 1}) {
    const auto field = [&](int at) -> std::int64_t { return big_endian(stream, at + 4 * axis, 4); };
    const std::int64_t end = field(8);
    const std::int64_t begin = field(16);
    const std::int64_t tile = field(24);
    const std::int64_t first_tile = field(32);
    if (begin >= end || end > INT32_MAX || tile == 0 || first_tile > begin) throw_damaged();
    (axis == 0 ? size.width : size.height) = static_cast<int>(end - begin);
    tiles *= (end - first_tile + tile - 1) / tile;
    has_offset |= begin != 0;
  }
  constexpr std::int64_t kTileHeader = 14;
  if (tiles > std::ssize(stream) / kTileHeader) throw_damaged();

  int signed_bits = 0;
  int unsigned_bits = 0;
  for (std::size_t at = kComponentsAt; at < kComponentsAt + 3 * count; at += 3) {
    int& bits = (stream[at] & 0x80) != 0 ? signed_bits : unsigned_bits;
    bits = std::max(bits, (stream[at] & 0x7F) + 1);
    is_subsampled |= stream[at + 1] != 1 || stream[at + 2] != 1;
  }
  const int bits = signed_bits > 0 ? std::max(signed_bits, unsigned_bits + 1) : unsigned_bits;
  bands = {static_cast<int>(count), integer_dtype(std::min(bits, 32), signed_bits > 0)};
}

}  // namespace feedline
