#pragma once

// The tags that music software puts round audio: ID3, APE and Lyrics3.

#include <cstdint>

#include "core/source.h"

namespace feedline::av {

// Where the tags that start at `offset` end, or `offset` if none does.
std::int64_t skip_tags(Reader& reader, std::int64_t offset);

// The file's size without the tags at its end.
std::int64_t size_without_tags(Reader& reader);

}  // namespace feedline::av
