#pragma once

#include <cstdint>

namespace feedline::jpeg {

// Copies coded data up to its next marker, without the zero that follows each 0xFF, and moves both
// pointers on. `in` then points at the marker, at a last byte of 0xFF, or at `end`. It may write as
// far past `out` as `end` is past `in`.
void copy_until_marker(const std::uint8_t*& in, const std::uint8_t* end, std::uint8_t*& out);

}  // namespace feedline::jpeg
