#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>

namespace feedline::jpeg {

// The stream is not one that our decoder is sure of, so the library's decoder must judge it.
struct Irregular : std::exception {};

// A table as the file gives it: how many codes have each length, then their symbols.
struct HuffmanSpec {
  std::array<std::uint8_t, 16> counts{};
  std::array<std::uint8_t, 256> symbols{};
  bool operator==(const HuffmanSpec&) const = default;
};

// Finds one symbol at a time. In every look-up, `bits` has the stream's next bit on top.
class HuffmanTable {
 public:
  static constexpr int kEndOfBlock = 128;

  // A code and the value bits after it.
  struct Symbol {
    std::uint8_t length;   // of both
    std::uint8_t advance;  // in zig-zag order, or kEndOfBlock
    std::uint8_t code_length;
    std::uint8_t value_length;
  };

  // Throws Irregular.
  HuffmanTable(const HuffmanSpec& spec, bool is_ac);

  // Its length is zero if the code is longer than kBits.
  Symbol short_symbol(std::uint64_t bits) const { return by_bits_[bits >> (64 - kBits)]; }

  // For those longer codes. Throws Irregular.
  Symbol long_symbol(std::uint64_t bits) const {
    const auto top = static_cast<std::uint32_t>(bits >> 48);
    if (top >= limits_[16]) throw Irregular();
    int length = kBits + 1;
    for (int shorter = kBits + 1; shorter < 16; ++shorter)
      length += top >= limits_[shorter] ? 1 : 0;
    return symbols_[(top >> (16 - length)) + offsets_[length]];
  }

  // In the order of their codes, which count up from zero.
  std::span<const Symbol> symbols() const { return {symbols_.data(), count_}; }

 private:
  static constexpr int kBits = 9;

  std::array<Symbol, 1 << kBits> by_bits_{};
  std::array<Symbol, 256> symbols_{};
  std::size_t count_ = 0;
  std::array<std::uint32_t, 17> limits_{};  // by length: the first 16 bits of a longer code
  std::array<int, 17> offsets_{};           // by length: from a code to its symbol's place
};

// Finds several symbols at a time, since each look-up must wait for the one before.
class AcTable : public HuffmanTable {
 public:
  static constexpr int kPairBits = 10;
  static constexpr int kSkipBits = 11;
  // So that one refill serves two steps.
  static constexpr int kLongestStep = 22;
  static constexpr std::uint8_t kNoStep = 255;

  // Over symbols in a row, of which only the last may end the block by its code.
  // If not even one fits, `advance` is kNoStep, and so is `first_advance`.
  struct Step {
    std::uint8_t length;
    std::uint8_t advance;
  };

  // The values of a step of two symbols. A lone symbol counts as the second, after a zero.
  struct Values {
    std::uint8_t first_advance;
    std::int8_t first;
    std::uint16_t second_bias;  // the step's bits, as a number, plus this, cut to 16 bits
  };

  // Throws Irregular.
  explicit AcTable(const HuffmanSpec& spec);

  const Step& pair(std::uint64_t bits) const { return pairs_[bits >> (64 - kPairBits)]; }
  const Values& values(std::uint64_t bits) const { return values_[bits >> (64 - kPairBits)]; }
  // As many symbols as fit, without their values.
  const Step& skip(std::uint64_t bits) const { return skips_[bits >> (64 - kSkipBits)]; }

 private:
  std::array<Step, 1 << kPairBits> pairs_;
  std::array<Values, 1 << kPairBits> values_;
  std::array<Step, 1 << kSkipBits> skips_;
};

// Many files share their tables, so each thread keeps the last few that it built. Throws Irregular.
std::shared_ptr<const HuffmanTable> dc_table(const HuffmanSpec& spec);
std::shared_ptr<const AcTable> ac_table(const HuffmanSpec& spec);

}  // namespace feedline::jpeg
