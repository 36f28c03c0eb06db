#pragma once

#include <cstdint>

namespace feedline {

// Both are part of the format of saved loader states: their values never change.

// A new key, as good as independent of `key` and of those for other values of `part`.
std::uint64_t derive_key(std::uint64_t key, std::uint64_t part);

// A bijection of [0, size), chosen by `key`, that needs no memory.
std::uint64_t permute(std::uint64_t key, std::uint64_t size, std::uint64_t position);

}  // namespace feedline
