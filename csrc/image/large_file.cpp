#include "image/large_file.h"

#include <algorithm>
#include <array>

#include "core/bytes.h"
#include "core/error.h"
#include "core/limits.h"
#include "image/formats.h"

namespace feedline {
namespace {

constexpr std::int64_t kLarge = std::int64_t{16} << 20;
constexpr std::size_t kStartBytes = std::size_t{1} << 20;

Buffer start_of(Reader& reader) {
  Buffer start(kStartBytes);
  reader.read_exactly(0, {start.data(), start.size()});
  check_still_signature(start.span());
  return start;
}

// Null if the header is damaged or reaches further, which only the whole file tells apart.
std::unique_ptr<Still> try_opening(ByteSpan start) {
  try {
    return open_still(start);
  } catch (const DecodeError&) {
    return nullptr;
  }
}

// The first page's tags can lie anywhere, and often follow its pixels.
void check_tiff_size(Reader& reader, ByteSpan start) {
  constexpr int kWidthTag = 256;
  constexpr int kHeightTag = 257;
  constexpr int kShortType = 3;
  constexpr int kLongType = 4;
  constexpr int kLeadingTags = 4;  // tags are sorted, and only two can come before these
  const auto number = [&](std::int64_t offset, int count) {
    std::array<std::uint8_t, 8> bytes{};
    const auto field = std::span(bytes).first(count);
    if (offset <= reader.size() - count) reader.read_exactly(offset, field);
    if (has_at(start, 0, "II")) std::ranges::reverse(field);
    std::uint64_t value = 0;
    for (const std::uint8_t byte : field) value = value << 8 | byte;
    return static_cast<std::int64_t>(std::min<std::uint64_t>(value, INT64_MAX / 2));
  };
  const bool is_bigtiff = number(2, 2) == 43;
  const int word = is_bigtiff ? 8 : 4;
  const int count_bytes = is_bigtiff ? 8 : 2;
  const std::int64_t directory = number(word, word);
  const std::int64_t tags = std::min<std::int64_t>(number(directory, count_bytes), kLeadingTags);
  std::int64_t width = 0;
  std::int64_t height = 0;
  for (std::int64_t i = 0; i < tags; ++i) {
    const std::int64_t entry = directory + count_bytes + i * (4 + 2 * word);
    const std::int64_t type = number(entry + 2, 2);
    if (type != kShortType && type != kLongType) continue;
    const std::int64_t value = number(entry + 4 + word, type == kShortType ? 2 : 4);
    if (number(entry, 2) == kWidthTag) width = value;
    if (number(entry, 2) == kHeightTag) height = value;
  }
  // A narrower page may be one row of a picture, with the bands across it.
  if (width > kMaxBands && height > 0) check_picture_size(width, height);
}

}  // namespace

void check_large_file(Reader& reader, Mode mode) {
  if (reader.size() <= kLarge) return;
  const Buffer start = start_of(reader);
  const auto still = try_opening(start.span());
  if (is_tiff(start.span())) check_tiff_size(reader, start.span());
  if (!still) return;
  const StillInfo info = still->info();
  // Only all the pages of a TIFF show which of their axes are the picture's.
  if (!is_tiff(start.span())) check_picture_size(info.stored.width, info.stored.height);
  if (mode == Mode::kUnchanged) {
    const Bands bands = info.bands_in(mode);
    check_output_size(
        ArraySpec{bands.dtype, {info.stored.height, info.stored.width, bands.count}}.bytes());
  }
  still->check_encoded_size(reader.size());
}

std::optional<StillInfo> probe_large_file(Reader& reader) {
  if (reader.size() <= kLarge) return std::nullopt;
  const Buffer start = start_of(reader);
  // The other formats can state an orientation or more bands later.
  if (!has_at(start.span(), 0, "BM") && !is_netpbm(start.span())) return std::nullopt;
  const auto still = try_opening(start.span());
  return still ? std::optional(still->info()) : std::nullopt;
}

}  // namespace feedline
