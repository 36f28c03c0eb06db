#pragma once

#include <cstdint>

#include "core/buffer.h"
#include "transform/pixels.h"

namespace feedline {

constexpr std::size_t kLevels = 256;

// Writes each level's entry in `table`, channels first. The table has kLevels entries of 1, 2 or 4
// bytes for each channel.
void write_looked_up(const Planes& planes, ByteSpan table, std::uint8_t* out);

}  // namespace feedline
