#include "core/order.h"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "core/random.h"

namespace feedline {

std::uint64_t derive_key(std::uint64_t key, std::uint64_t part) {
  return Random(Random(key).bits() + part).bits();
}

// A Feistel network over an even number of bits, walked until it lands below `size`.
std::uint64_t permute(std::uint64_t key, std::uint64_t size, std::uint64_t position) {
  if (position >= size) throw std::out_of_range("the position is past the end");
  // Narrower halves or fewer rounds make the orders of a tiny dataset measurably uneven.
  constexpr int kRounds = 8;
  constexpr int kFewestBits = 3;
  const int half = std::max((static_cast<int>(std::bit_width(size - 1)) + 1) / 2, kFewestBits);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  while (true) {
    Random round_keys(key);
    std::uint64_t left = position >> half;
    std::uint64_t right = position & mask;
    for (int round = 0; round < kRounds; ++round) {
      const std::uint64_t mixed = (left + Random(round_keys.bits() + right).bits()) & mask;
      left = right;
      right = mixed;
    }
    position = left << half | right;
    if (position < size) return position;
  }
}

}  // namespace feedline
