#include "av/ogg_links.h"

#include <algorithm>
#include <numeric>

#include "av/peek.h"
#include "av/read_ahead.h"
#include "core/bytes.h"

namespace feedline::av {
namespace {

// The capture pattern, version 0, and the beginning-of-stream flag.
constexpr std::string_view kFirstPagePrefix("OggS\0\2", 6);
constexpr int kPageHeaderBytes = 27;
constexpr int kEndOfStreamFlag = 4;

std::int64_t find_page_end(Reader& reader, std::int64_t page_offset) {
  const auto header = peek<kPageHeaderBytes + 255>(reader, page_offset);
  const auto segment_sizes =
      std::span(header).subspan(kPageHeaderBytes, header[kPageHeaderBytes - 1]);
  return std::accumulate(segment_sizes.begin(), segment_sizes.end(),
                         page_offset + kPageHeaderBytes + std::ssize(segment_sizes));
}

}  // namespace

// Links may share a serial number, and a truncated page hides the offset of the next page, so this
// searches for beginning-of-stream pages instead of following page sizes.
std::vector<std::int64_t> find_ogg_link_offsets(Reader& reader, Task& task) {
  constexpr std::int64_t kChunkBytes = 256 << 10;
  ReadAhead file(reader);
  std::vector<std::int64_t> link_offsets;
  std::int64_t previous_page_end = -1;
  for (std::int64_t chunk_offset = 0; chunk_offset < reader.size(); chunk_offset += kChunkBytes) {
    task.check_cancelled();
    const std::int64_t chunk_size =
        std::min(kChunkBytes + std::ssize(kFirstPagePrefix) - 1, reader.size() - chunk_offset);
    const std::string_view chunk = as_text(file.view(chunk_offset, chunk_size, 0));
    for (std::size_t match = chunk.find(kFirstPagePrefix); match != std::string_view::npos;
         match = chunk.find(kFirstPagePrefix, match + 1)) {
      const std::int64_t page_offset = chunk_offset + static_cast<std::int64_t>(match);
      const std::int64_t page_end = find_page_end(reader, page_offset);
      if (!has_at(peek<4>(reader, page_end), 0, "OggS")) continue;
      // The multiplexed streams of one link have consecutive beginning-of-stream pages.
      if (page_offset != previous_page_end) link_offsets.push_back(page_offset);
      previous_page_end = page_end;
    }
  }
  return link_offsets;
}

bool is_last_ogg_page(Reader& reader, std::int64_t page_offset) {
  const auto header = peek<6>(reader, page_offset);
  return has_at(header, 0, "OggS") && (header[5] & kEndOfStreamFlag) != 0;
}

}  // namespace feedline::av
