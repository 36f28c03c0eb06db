#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "core/buffer.h"

namespace feedline {

using Checksum = std::array<std::uint64_t, 2>;

// XXH3-128. Stored caches depend on it.
Checksum checksum(ByteSpan bytes, std::uint64_t seed = 0);
// Of `data` under a key, or of the key if there is no data.
Checksum keyed_checksum(ByteSpan key, ByteSpan data);

// Of its bytes, in order.
std::string hexadecimal(const Checksum& sum);

}  // namespace feedline
