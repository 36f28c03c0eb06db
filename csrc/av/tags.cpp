#include "av/tags.h"

#include <array>
#include <charconv>

#include "av/peek.h"
#include "core/bytes.h"

namespace feedline::av {
namespace {

constexpr int kId3v1Bytes = 128;
constexpr int kExtendedId3v1Bytes = 227;
constexpr int kId3v2HeaderBytes = 10;
constexpr int kApeHeaderBytes = 32;
constexpr int kLyricsFooterBytes = 15;
// A hostile file could be nothing but tags.
constexpr int kMostTags = 16;

using Header = std::array<std::uint8_t, kApeHeaderBytes>;
constexpr auto header_at = peek<kApeHeaderBytes>;

// From a header or a footer, which give it seven bits to a byte.
std::int64_t id3v2_bytes(const Header& header) {
  if (header[3] < 2 || header[3] > 4 || (big_endian(header, 6, 4) & 0x80808080) != 0) return 0;
  const bool has_footer = (header[5] & 0x10) != 0;
  return (header[6] << 21 | header[7] << 14 | header[8] << 7 | header[9]) +
         kId3v2HeaderBytes * (has_footer ? 2 : 1);
}

std::int64_t tag_starting_at(Reader& reader, std::int64_t offset) {
  const Header header = header_at(reader, offset);
  if (has_at(header, 0, "ID3")) return id3v2_bytes(header);
  if (has_at(header, 0, "TAG+")) return kExtendedId3v1Bytes;
  if (has_at(header, 0, "TAG")) return kId3v1Bytes;
  if (!has_at(header, 0, "APETAGEX")) return 0;
  return std::int64_t{kApeHeaderBytes} + little_endian(header, 12, 4);
}

std::int64_t tag_ending_at(Reader& reader, std::int64_t end) {
  const Header footer = header_at(reader, end - kApeHeaderBytes);
  if (has_at(footer, 0, "APETAGEX")) {
    const bool has_header = (footer[23] & 0x80) != 0;
    return std::int64_t{little_endian(footer, 12, 4)} + (has_header ? kApeHeaderBytes : 0);
  }
  if (has_at(footer, kApeHeaderBytes - kId3v2HeaderBytes, "3DI")) {
    return id3v2_bytes(header_at(reader, end - kId3v2HeaderBytes));
  }
  if (as_text(footer).ends_with("LYRICS200")) {
    const std::string_view digits = as_text(footer).substr(kApeHeaderBytes - kLyricsFooterBytes, 6);
    std::uint32_t size = 0;
    std::from_chars(digits.begin(), digits.end(), size);
    return size + kLyricsFooterBytes;
  }
  if (has_at(header_at(reader, end - kId3v1Bytes), 0, "TAG")) return kId3v1Bytes;
  return has_at(header_at(reader, end - kExtendedId3v1Bytes), 0, "TAG+") ? kExtendedId3v1Bytes : 0;
}

}  // namespace

std::int64_t skip_tags(Reader& reader, std::int64_t offset) {
  for (int tags = 0; tags < kMostTags; ++tags) {
    const std::int64_t size = tag_starting_at(reader, offset);
    if (size == 0) break;
    offset += size;
  }
  return offset;
}

std::int64_t size_without_tags(Reader& reader) {
  constexpr std::int64_t kUsualTags = 4096;
  std::int64_t end = reader.size();
  reader.require(std::max<std::int64_t>(end - kUsualTags, 0), kUsualTags);
  for (int tags = 0; tags < kMostTags; ++tags) {
    const std::int64_t size = tag_ending_at(reader, end);
    if (size == 0 || size >= end) break;
    end -= size;
  }
  return end;
}

}  // namespace feedline::av
