#pragma once

// The inner loops of Huffman decoding. Positions are in bits of a stream without stuffing.

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "image/jpeg/huffman_table.h"

namespace feedline::jpeg {

// How one block of an MCU is coded.
struct BlockCoding {
  int component;
  std::shared_ptr<const HuffmanTable> dc;
  std::shared_ptr<const AcTable> ac;
  bool needs_ac;
};

using Coefficients = std::int16_t[64];

// A place between two MCUs.
struct StreamState {
  std::uint32_t bit = 0;
  std::array<int, 3> dc{};
};

// How far reading one MCU can go: ten blocks of 64 symbols of at most 31 bits.
constexpr std::size_t kMostMcuBytes = 10 * 64 * 4 + 32;

// The blocks must be zero. Throws Irregular.
void decode_mcu(const std::uint8_t* stream, std::span<const BlockCoding> mcu, StreamState& state,
                Coefficients* const* blocks);
// Stops early once it is past `end`. Throws Irregular.
void skip_mcus(const std::uint8_t* stream, std::span<const BlockCoding> mcu, StreamState& state,
               int count, std::uint32_t end);

}  // namespace feedline::jpeg
