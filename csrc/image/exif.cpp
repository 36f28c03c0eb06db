#include "image/exif.h"

#include <cstdint>
#include <string_view>

#include "core/bytes.h"

namespace feedline {
namespace {

constexpr std::uint64_t kOrientationTag = 0x0112;
constexpr std::uint64_t kBigTiffVersion = 43;

struct TiffBytes {
  ByteSpan bytes;
  bool big_endian;

  bool holds(std::uint64_t offset, std::uint64_t length) const {
    return offset <= bytes.size() && length <= bytes.size() - offset;
  }

  // Zero outside the data, which is no valid count, type or orientation.
  std::uint64_t number(std::uint64_t offset, std::uint64_t length) const {
    if (!holds(offset, length)) return 0;
    std::uint64_t value = 0;
    for (std::uint64_t i = 0; i < length; ++i) {
      value = value << 8 | bytes[offset + (big_endian ? i : length - 1 - i)];
    }
    return value;
  }
};

// The standard asks for SHORT, but writers also use LONG and the signed types.
std::uint64_t integer_length(std::uint64_t type) {
  if (type == 3 || type == 8) return 2;
  return type == 4 || type == 9 ? 4 : 0;
}

}  // namespace

std::optional<Orientation> exif_orientation(ByteSpan exif) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  while (as_text(exif).starts_with(kPrefix)) exif = exif.subspan(kPrefix.size());
  const bool big_endian = as_text(exif).starts_with("MM");
  if (!big_endian && !as_text(exif).starts_with("II")) return std::nullopt;

  const TiffBytes tiff{exif, big_endian};
  const bool big_tiff = tiff.number(2, 2) == kBigTiffVersion;
  const std::uint64_t word = big_tiff ? 8 : 4;
  const std::uint64_t count_length = big_tiff ? 8 : 2;
  const std::uint64_t entry_length = 4 + 2 * word;
  const std::uint64_t directory = tiff.number(word, word);

  std::uint64_t left = tiff.number(directory, count_length);
  for (std::uint64_t entry = directory + count_length; left > 0 && tiff.holds(entry, entry_length);
       entry += entry_length, --left) {
    if (tiff.number(entry, 2) != kOrientationTag) continue;
    const std::uint64_t length = integer_length(tiff.number(entry + 2, 2));
    const std::uint64_t count = tiff.number(entry + 4, word);
    if (count == 0) continue;
    std::uint64_t value_at = entry + 4 + word;
    if (count > word || count * length > word) value_at = tiff.number(value_at, word);
    return Orientation::from_exif(static_cast<std::int64_t>(tiff.number(value_at, length)));
  }
  return std::nullopt;
}

std::optional<Orientation> xmp_orientation(ByteSpan xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  std::string_view text = as_text(xmp);
  for (auto at = text.find(kName); at != std::string_view::npos; at = text.find(kName)) {
    text.remove_prefix(at + kName.size());
    // It is written as an attribute or as an element.
    for (const std::string_view opening : {"=\"", ">"}) {
      if (!text.starts_with(opening) || text.size() == opening.size()) continue;
      const char digit = text[opening.size()];
      if (digit >= '0' && digit <= '9') return Orientation::from_exif(digit - '0');
    }
  }
  return std::nullopt;
}

}  // namespace feedline
