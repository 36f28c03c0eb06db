#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/array_spec.h"

namespace feedline::padding {

// The bytes of one item, repeated.
using Pattern = std::array<std::uint8_t, 8>;

// Empty if the type cannot hold the value. Floats are rounded, but never to infinity.
std::optional<Pattern> pattern_of(double value, Dtype dtype);

// Writes an array into the first corner of `room`, which has its rank and is nowhere smaller, and
// fills the rest. `in` is apart from `out`, or equal to it.
void write(const std::uint8_t* in, const ArraySpec& spec, std::uint8_t* out, const ArraySpec& room,
           Pattern fill);

}  // namespace feedline::padding
