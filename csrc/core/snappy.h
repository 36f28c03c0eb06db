#pragma once

// Reads a part of a Snappy stream, which the library cannot. Snappy compresses each 64 KiB of its
// input alone, so a stream can be entered at those fragments, once it is known where they begin.

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/buffer.h"

namespace feedline::snappy {

// Both take elements from the start of a fragment on, and cut off anywhere.

// Returns the offsets of each later fragment: in the input, and in the output.
std::vector<std::pair<std::int64_t, std::int64_t>> fragments(ByteSpan input);

// Fills `output`, and returns the count, which is short only if the input ends. It is -1 if a copy
// reaches outside of what came before: the stream is damaged, or cannot be entered here.
std::int64_t decompress(ByteSpan input, std::span<std::uint8_t> output);

}  // namespace feedline::snappy
