#include "av/container.h"

#include <array>
#include <bit>
#include <vector>

#include "av/gif_blocks.h"
#include "av/peek.h"
#include "av/tags.h"
#include "core/bytes.h"
#include "core/error.h"

namespace feedline::av {
namespace {

using Header = std::array<std::uint8_t, 16>;
constexpr auto header_at = peek<std::tuple_size_v<Header>>;

void check_within(const Reader& reader, std::int64_t offset, std::uint64_t size) {
  if (offset <= reader.size() && size <= static_cast<std::uint64_t>(reader.size() - offset)) return;
  throw DecodeError("the file is truncated: it has " + std::to_string(reader.size()) +
                    " of at least " + std::to_string(offset + size) + " bytes");
}

// Returns whether the samples are all in the header, and not in fragments.
bool check_boxes(Reader& reader) {
  bool is_fragmented = false;
  for (std::int64_t offset = 0; offset + 8 <= reader.size();) {
    const Header box = header_at(reader, offset);
    std::uint64_t size = big_endian(box, 0, 4);
    if (size == 1) size = std::uint64_t{big_endian(box, 8, 4)} << 32 | big_endian(box, 12, 4);
    if (size == 0) size = reader.size() - offset;
    const bool matters = has_at(box, 4, "moov") || has_at(box, 4, "mdat") || has_at(box, 4, "moof");
    if (matters) check_within(reader, offset, size);
    if (size < 8 || size > static_cast<std::uint64_t>(reader.size() - offset)) break;  // a trailer
    if (has_at(box, 4, "moov")) reader.require(offset, static_cast<std::int64_t>(size));
    if (has_at(box, 4, "moof") && !std::exchange(is_fragmented, true))
      reader.require(0, reader.size());
    offset += static_cast<std::int64_t>(size);
  }
  return !is_fragmented;
}

void check_chunks(Reader& reader, std::int64_t offset, std::string_view name) {
  // Some writers give a chunk the size of the file. One that was cut has a wrong size in all.
  const auto is_files_size = [&](std::uint32_t size) {
    return size == reader.size() || size == reader.size() - 8;
  };
  const bool is_whole = is_files_size(little_endian(header_at(reader, 0), 4, 4));
  // A writer that cannot seek leaves zero, or a size near 2 or 4 GiB.
  const auto is_placeholder = [](std::uint32_t size) {
    return size == 0 || (size & 0x7FFF0000) == 0x7FFF0000;
  };
  while (offset + 8 <= reader.size()) {
    const Header chunk = header_at(reader, offset);
    const std::uint32_t size = little_endian(chunk, 4, 4);
    if (is_placeholder(size) || (is_whole && is_files_size(size))) return;
    if (has_at(chunk, 0, name)) check_within(reader, offset + 8, size);
    offset += std::int64_t{8} + size + size % 2;
  }
}

// The EBML header, then the segment. A live writer leaves the segment's size as all ones.
void check_segment(Reader& reader) {
  std::int64_t offset = 0;
  for (int element = 0; element < 2; ++element) {
    const Header bytes = header_at(reader, offset);
    const int length = std::countl_zero(bytes[4]) + 1;
    if (length > 8 || (element == 1 && big_endian(bytes, 0, 4) != 0x18538067)) return;
    std::uint64_t size = bytes[4] & 0xFF >> length;
    for (int i = 1; i < length; ++i) size = size << 8 | bytes[4 + i];
    if (size == (std::uint64_t{1} << 7 * length) - 1) return;
    check_within(reader, offset + 4 + length, size);
    offset += 4 + length + static_cast<std::int64_t>(size);
  }
}

void check_last_page(Reader& reader) {
  constexpr std::int64_t kLargestPage = 27 + 255 + 255 * 255;
  std::vector<std::uint8_t> tail(std::min(reader.size(), kLargestPage));
  const std::int64_t start = reader.size() - std::ssize(tail);
  reader.read_exactly(start, tail);
  const std::size_t page = as_text(tail).rfind(std::string_view("OggS\0", 5));
  if (page == std::string_view::npos) return;
  const std::uint32_t segments = big_endian(tail, page + 26, 1);
  std::uint64_t size = 27 + segments;
  for (std::uint32_t i = 0; i < segments; ++i) size += big_endian(tail, page + 27 + i, 1);
  check_within(reader, start + static_cast<std::int64_t>(page), size);
}

std::optional<CafFrameCounts> read_caf_frame_counts(Reader& reader) {
  constexpr std::int64_t kChunkHeaderBytes = 12;
  for (std::int64_t offset = 8; offset + kChunkHeaderBytes <= reader.size();) {
    const auto chunk = peek<kChunkHeaderBytes + 24>(reader, offset);
    const auto read_int64 = [&](std::size_t field_offset) {
      return static_cast<std::int64_t>(std::uint64_t{big_endian(chunk, field_offset, 4)} << 32 |
                                       big_endian(chunk, field_offset + 4, 4));
    };
    if (has_at(chunk, 0, "pakt"))
      return CafFrameCounts{read_int64(20), big_endian(chunk, 28, 4), big_endian(chunk, 32, 4)};
    const std::int64_t chunk_size = read_int64(4);
    if (chunk_size < 0 || chunk_size > reader.size()) break;
    offset += kChunkHeaderBytes + chunk_size;
  }
  return std::nullopt;
}

// The header's partition says where the footer's is, unless it was written to a pipe.
void check_partition(Reader& reader) {
  const Header length = header_at(reader, 16);
  const Header footer = header_at(reader, 17 + (length[0] < 0x80 ? 0 : length[0] & 0x7F) + 24);
  check_within(reader, 0, std::uint64_t{big_endian(footer, 0, 4)} << 32 | big_endian(footer, 4, 4));
}

bool starts_with_any(Reader& reader, std::size_t offset, std::initializer_list<const char*> names) {
  const Header start = header_at(reader, 0);
  return std::ranges::any_of(names, [&](const char* name) { return has_at(start, offset, name); });
}

}  // namespace

bool is_mp4(Reader& reader) {
  return starts_with_any(reader, 4, {"ftyp", "moov", "mdat", "wide", "free"});
}

bool is_sample_addressed(Reader& reader) {
  return starts_with_any(reader, 8, {"WAVE", "AIF"}) ||
         starts_with_any(reader, 0, {"fLaC", "NIST", "riff", ".snd"});
}

Container inspect_container(Reader& reader) {
  if (reader.size() < 0) return {};
  if (reader.size() == 0) throw DecodeError("the file is empty");
  const Header start = header_at(reader, 0);
  if (is_mp4(reader)) return {"mov", check_boxes(reader)};
  if (has_at(start, 0, "RIFF") && has_at(start, 8, "WAVE")) {
    check_chunks(reader, 12, "data");
    return {"wav"};
  }
  if (has_at(start, 0, "RIFF") && has_at(start, 8, "AVI ")) {
    check_chunks(reader, 12, "LIST");
    check_chunks(reader, 0, "RIFF");
    return {"avi"};
  }
  if (has_at(start, 0, "\x1A\x45\xDF\xA3")) {
    check_segment(reader);
    return {"matroska"};
  }
  if (has_at(start, 0, "OggS")) {
    check_last_page(reader);
    return {"ogg"};
  }
  if (has_at(start, 0, "caff")) return {.caf_frame_counts = read_caf_frame_counts(reader)};
  if (has_at(start, 0, "\x06\x0E\x2B\x34\x02\x05")) check_partition(reader);
  if (has_at(start, 0, "GIF8")) return {.mended = mend_gif_blocks(reader.whole())};
  if (has_at(start, 0, "fLaC")) return {.demuxer = "flac", .end = size_without_tags(reader)};
  const bool is_mpeg_audio = (big_endian(start, 0, 2) & 0xFFE0) == 0xFFE0;
  if (is_mpeg_audio || has_at(start, 0, "ID3")) return {.end = size_without_tags(reader)};
  return {};
}

}  // namespace feedline::av
