#pragma once

// A chained Ogg file is a concatenation of complete Ogg streams, called links. Each has its own
// codec headers, encoder delay, end padding and timestamps.

#include <cstdint>
#include <vector>

#include "core/request.h"
#include "core/source.h"

namespace feedline::av {

// The byte offset of each link. Reads the entire file.
std::vector<std::int64_t> find_ogg_link_offsets(Reader& reader, Task& task);

// Whether the page at `page_offset` has the end-of-stream flag.
bool is_last_ogg_page(Reader& reader, std::int64_t page_offset);

}  // namespace feedline::av
