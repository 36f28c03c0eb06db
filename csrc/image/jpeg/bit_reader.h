#pragma once

#include <cstdint>
#include <cstring>

#include "image/jpeg/huffman_table.h"

namespace feedline::jpeg {

// Reads a stream without stuffing. It checks no bounds, and looks up to 16 bytes ahead.
class BitReader {
 public:
  static constexpr int kRefilled = 56;

  BitReader(const std::uint8_t* stream, std::uint32_t bit)
      : stream_(stream), next_(stream + bit / 8) {
    refill();
    drop(bit % 8);
  }

  std::uint32_t position() const {
    return static_cast<std::uint32_t>(next_ - stream_) * 8 - count_;
  }
  std::uint64_t peek() const { return bits_; }
  // `length` is 1 to 63.
  std::uint64_t peek(unsigned length) const { return bits_ >> (-length & 63); }

  // Without a branch, to at least kRefilled bits.
  void refill() {
    std::uint64_t word = 0;
    std::memcpy(&word, next_, sizeof word);
    bits_ |= __builtin_bswap64(word) >> count_;
    next_ += (63 - count_) >> 3;
    count_ |= kRefilled;
  }

  // Also refills. Throws Irregular.
  HuffmanTable::Symbol look_up(const HuffmanTable& table) {
    const HuffmanTable::Symbol symbol = table.short_symbol(bits_);
    refill();
    if (symbol.length != 0) [[likely]]
      return symbol;
    return table.long_symbol(bits_);
  }

  void drop(unsigned length) {
    bits_ <<= length;
    count_ -= length;
  }

  // A value that starts with a zero is negative.
  int take(HuffmanTable::Symbol symbol) {
    const std::uint64_t rest = bits_ << symbol.code_length;
    const std::int64_t is_negative = ~(static_cast<std::int64_t>(rest) >> 63);
    const auto magnitude =
        static_cast<std::int64_t>((rest ^ is_negative) >> 1 >> (63 - symbol.value_length));
    drop(symbol.length);
    return static_cast<int>((magnitude ^ is_negative) - is_negative);
  }

 private:
  const std::uint8_t* stream_;
  const std::uint8_t* next_;
  std::uint64_t bits_ = 0;
  unsigned count_ = 0;
};

}  // namespace feedline::jpeg
