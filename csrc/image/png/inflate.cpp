#include "image/png/inflate.h"

#include <libdeflate.h>

#include <optional>

#include "core/bytes.h"
#include "core/handle.h"

namespace feedline::png {
namespace {

// libdeflate cannot be cancelled, and takes about a second for this much.
constexpr std::size_t kMostBytes = std::size_t{256} << 20;
constexpr std::size_t kFullWindow = std::size_t{32} << 10;
// A chunk's length, name and CRC.
constexpr std::size_t kFraming = 12;

// The data of the leading IDAT chunks, unless one of them is damaged.
std::optional<Buffer> join_chunks(ByteSpan chunks) {
  std::size_t end = 0;
  std::size_t total = 0;
  while (has_at(chunks, end + 4, "IDAT")) {
    const std::size_t length = big_endian(chunks, end, 4);
    end += kFraming + length;
    total += length;
    if (end > chunks.size() || total > 2 * kMostBytes) return std::nullopt;
  }
  Buffer joined(total);
  std::uint8_t* to = joined.data();
  for (std::size_t at = 0; at < end;) {
    const std::size_t length = big_endian(chunks, at, 4);
    const std::uint32_t crc = libdeflate_crc32(0, chunks.data() + at + 4, 4 + length);
    if (crc != big_endian(chunks, at + 8 + length, 4)) return std::nullopt;
    to = std::copy_n(chunks.data() + at + 8, length, to);
    at += kFraming + length;
  }
  return joined;
}

// zlib holds a stream to the window that it declares, and libdeflate does not.
bool has_ample_window(ByteSpan stream, std::size_t size) {
  const std::size_t window = std::size_t{256} << (big_endian(stream, 0, 1) >> 4);
  return window >= std::min(size, kFullWindow);
}

}  // namespace

bool try_inflating(ByteSpan chunks, const Rows& rows, int height) {
  const auto size = static_cast<std::size_t>(rows.stride() * height);
  if (size > kMostBytes) return false;
  const std::optional<Buffer> stream = join_chunks(chunks);
  if (!stream || !has_ample_window(stream->span(), size)) return false;
  const Handle<libdeflate_decompressor, libdeflate_free_decompressor> decompressor(
      allocated(libdeflate_alloc_decompressor()));
  if (libdeflate_zlib_decompress(decompressor.get(), stream->data(), stream->size(),
                                 rows.row(0) - 1, size, nullptr) != LIBDEFLATE_SUCCESS) {
    return false;
  }
  for (int y = 0; y < height; ++y) {
    if (rows.filter(y) > RowFilter::kPaeth) return false;
  }
  return true;
}

}  // namespace feedline::png
