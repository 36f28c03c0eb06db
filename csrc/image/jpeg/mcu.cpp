// The speed is set by each look-up's wait for the one before. So one look-up takes several symbols,
// and a refill comes after the look-up that it would otherwise delay.

#include "image/jpeg/mcu.h"

#include <algorithm>

#include "image/jpeg/bit_reader.h"
#include "transform/kernels/vectorised.h"

namespace feedline::jpeg {
namespace {

using Symbol = HuffmanTable::Symbol;

constexpr std::size_t kLast = 63;
static_assert(BitReader::kRefilled - 2 * AcTable::kLongestStep >=
              std::max(AcTable::kPairBits, AcTable::kSkipBits));

// Past the end of a block, as in the library, everything lands on the last coefficient.
constexpr auto kNaturalOrder = [] {
  std::array<std::uint8_t, kLast + HuffmanTable::kEndOfBlock> order{};
  order.fill(kLast);
  int place = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int y = diagonal % 2 == 1 ? step : diagonal - step;
      if (y < 8 && diagonal - y < 8)
        order[place++] = static_cast<std::uint8_t>(y * 8 + diagonal - y);
    }
  }
  return order;
}();

[[gnu::always_inline]] inline std::int16_t read_dc(BitReader& reader, const BlockCoding& block,
                                                   StreamState& state) {
  const int level = state.dc[block.component] += reader.take(reader.look_up(*block.dc));
  if (level != static_cast<std::int16_t>(level)) throw Irregular();
  return static_cast<std::int16_t>(level);
}

[[gnu::always_inline]] inline void decode_ac(BitReader& reader, const AcTable& table,
                                             std::int16_t* block) {
  std::size_t k = 0;
  const auto take_pair = [&](bool refills) {
    const AcTable::Step& pair = table.pair(reader.peek());
    const AcTable::Values& values = table.values(reader.peek());
    const unsigned length = pair.length;
    const std::size_t first = k + values.first_advance;
    const std::size_t second = k + pair.advance;
    if (refills) reader.refill();
    // The second symbol is not this block's if the first is its last coefficient.
    if (first >= kLast) [[unlikely]]
      return false;
    block[kNaturalOrder[first]] = values.first;  // NOLINT(bugprone-signed-char-misuse): a number
    block[kNaturalOrder[second]] =
        static_cast<std::int16_t>(reader.peek(length) + values.second_bias);
    reader.drop(length);
    k = second;
    return k < kLast;
  };
  do {
    while (take_pair(true) && take_pair(false)) {
    }
    if (k >= kLast) [[likely]]
      return;
    const Symbol symbol = reader.look_up(table);
    k += symbol.advance;
    block[kNaturalOrder[k]] = static_cast<std::int16_t>(reader.take(symbol));
  } while (k < kLast);
}

[[gnu::always_inline]] inline void skip_ac(BitReader& reader, const AcTable& table) {
  unsigned k = 0;
  unsigned length = 0;
  unsigned next = 0;
  const auto skip = [&](bool refills) {
    const AcTable::Step& step = table.skip(reader.peek());
    length = step.length;
    next = k + step.advance;
    if (refills) reader.refill();
    if (next >= kLast) [[unlikely]]
      return false;
    reader.drop(length);
    k = next;
    return true;
  };
  do {
    while (skip(true) && skip(false)) {
    }
    if (next - HuffmanTable::kEndOfBlock < kLast) [[likely]] {
      reader.drop(length);
      return;
    }
    // Either the step reaches the last coefficient, and perhaps the next block, or there is none.
    do {
      const Symbol symbol = reader.look_up(table);
      reader.drop(symbol.length);
      k += symbol.advance;
    } while (k < kLast && length != 0);
  } while (k < kLast);
}

}  // namespace

FEEDLINE_VECTORISED void decode_mcu(const std::uint8_t* stream, std::span<const BlockCoding> mcu,
                                    StreamState& state, Coefficients* const* blocks) {
  BitReader reader(stream, state.bit);
  for (const BlockCoding& block : mcu) {
    std::int16_t* out = **blocks++;
    out[0] = read_dc(reader, block, state);
    if (block.needs_ac) {
      decode_ac(reader, *block.ac, out);
    } else {
      skip_ac(reader, *block.ac);
    }
  }
  state.bit = reader.position();
}

FEEDLINE_VECTORISED void skip_mcus(const std::uint8_t* stream, std::span<const BlockCoding> mcu,
                                   StreamState& state, int count, std::uint32_t end) {
  BitReader reader(stream, state.bit);
  for (; count > 0 && reader.position() <= end; --count) {
    for (const BlockCoding& block : mcu) {
      read_dc(reader, block, state);
      skip_ac(reader, *block.ac);
    }
  }
  state.bit = reader.position();
}

}  // namespace feedline::jpeg
