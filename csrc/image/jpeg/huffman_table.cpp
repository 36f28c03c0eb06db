// Files with optimised tables are common, so building is as hot as decoding. The entries that start
// with some symbol are that symbol joined to a whole smaller table, for the bits that it leaves.

#include "image/jpeg/huffman_table.h"

#include <algorithm>
#include <bit>
#include <list>
#include <utility>

#include "transform/kernels/vectorised.h"

namespace feedline::jpeg {
namespace {

using Symbol = HuffmanTable::Symbol;
using Symbols = std::span<const Symbol>;
using Step = AcTable::Step;
using Values = AcTable::Values;

// A Step as a number, so that one addition joins two.
using Packed = std::uint16_t;
static_assert(std::endian::native == std::endian::little);

constexpr Packed pack(unsigned length, unsigned advance) {
  return static_cast<Packed>(length | advance << 8);
}

constexpr Packed kNothing = pack(0, AcTable::kNoStep);

// Tables for indices of 0 to kBits - 1 bits, one after the other.
template <typename Entry, int kBits>
class SmallerTables {
 public:
  Entry* operator[](int bits) { return &entries_[std::size_t{1} << bits]; }

 private:
  std::array<Entry, 1 << kBits> entries_;
};

[[gnu::always_inline]] inline bool leaves_bits(Symbol symbol, int bits) {
  return symbol.length < bits && symbol.advance != HuffmanTable::kEndOfBlock;
}

template <typename Entry>
[[gnu::always_inline]] inline void fill_skips(Symbols symbols, int bits,
                                              SmallerTables<Packed, AcTable::kSkipBits>& smaller,
                                              Packed nothing, Entry* __restrict out) {
  Entry* const end = out + (1 << bits);
  for (const Symbol first : symbols) {
    if (first.code_length > bits) break;
    const int count = 1 << (bits - first.code_length);
    const Packed alone = pack(first.length, first.advance);
    if (!leaves_bits(first, bits)) {
      const Packed step = first.length <= AcTable::kLongestStep ? alone : nothing;
      out = std::fill_n(out, count, std::bit_cast<Entry>(step));
      continue;
    }
    const int width = 1 << (bits - first.length);
    const Packed* rest = smaller[bits - first.length];
    for (Entry* const stop = out + count; out < stop; out += width) {
      for (int i = 0; i < width; ++i) {
        const auto both = static_cast<Packed>(alone + rest[i]);
        const bool fits = (both & 0xFF) <= AcTable::kLongestStep && (both & pack(0, 64)) == 0;
        out[i] = std::bit_cast<Entry>(fits ? both : alone);
      }
    }
  }
  std::fill(out, end, std::bit_cast<Entry>(nothing));
}

// The bits left after the shortest symbol that another can follow.
int most_left(Symbols symbols, int bits) {
  int most = 0;
  for (const Symbol symbol : symbols) {
    if (leaves_bits(symbol, bits)) most = std::max(most, bits - symbol.length);
  }
  return most;
}

FEEDLINE_VECTORISED void build_skips(Symbols symbols, Step* skips) {
  SmallerTables<Packed, AcTable::kSkipBits> smaller;
  for (int bits = 1, most = most_left(symbols, AcTable::kSkipBits); bits <= most; ++bits) {
    fill_skips(symbols, bits, smaller, 0, smaller[bits]);
  }
  fill_skips(symbols, AcTable::kSkipBits, smaller, kNothing, skips);
}

// Each entry has a Packed step in its lower half and a bias in its upper. A value that starts with
// a zero is negative, so the index must reach that bit too.
[[gnu::always_inline]] inline void fill_singles(Symbols symbols, int bits, std::uint32_t* out) {
  std::uint32_t at = 0;
  for (const Symbol symbol : symbols) {
    if (symbol.code_length > bits) break;
    const std::uint32_t count = 1 << (bits - symbol.code_length);
    const std::uint32_t bias = -(at >> (bits - symbol.code_length) << symbol.value_length);
    const bool fits =
        symbol.length <= AcTable::kLongestStep && (count > 1 || symbol.value_length == 0);
    const std::uint32_t positive = fits ? pack(symbol.length, symbol.advance) | bias << 16 : 0;
    const std::uint32_t negative = fits ? positive - (((1U << symbol.value_length) - 1) << 16) : 0;
    for (std::uint32_t i = 0; i < count; ++i) out[at + i] = i < count / 2 ? negative : positive;
    at += count;
  }
  std::fill(out + at, out + (1 << bits), 0);
}

FEEDLINE_VECTORISED void build_pairs(Symbols symbols, Step* __restrict pairs,
                                     Values* __restrict values) {
  constexpr int kBits = AcTable::kPairBits;
  SmallerTables<std::uint32_t, kBits + 1> singles;
  for (int bits = 1, most = most_left(symbols, kBits); bits <= most; ++bits) {
    fill_singles(symbols, bits, singles[bits]);
  }
  fill_singles(symbols, kBits, singles[kBits]);
  const std::uint32_t* lone = singles[kBits];
  for (int i = 0; i < 1 << kBits; ++i) {
    pairs[i] = std::bit_cast<Step>(lone[i] != 0 ? static_cast<Packed>(lone[i]) : kNothing);
    values[i] = std::bit_cast<Values>(lone[i] != 0 ? (lone[i] & 0xFFFF0000) | 1 : AcTable::kNoStep);
  }
  std::uint32_t at = 0;
  for (const Symbol first : symbols) {
    if (first.code_length >= kBits) break;
    const std::uint32_t stop = at + (1 << (kBits - first.code_length));
    const int left = kBits - first.length;
    for (; at < stop && leaves_bits(first, kBits) && first.value_length < 8; at += 1 << left) {
      const std::uint32_t first_bits = at >> left;
      const std::uint32_t start = first.advance | ((first_bits + (lone[at] >> 16)) & 0xFF) << 8;
      const std::uint32_t* seconds = singles[left];
      for (std::size_t i = 0; i < std::size_t{1} << left; ++i) {
        const std::uint32_t length = seconds[i] & 0xFF;
        const bool fits = length != 0 && first.length + length <= AcTable::kLongestStep;
        const std::uint32_t bias = (seconds[i] & 0xFFFF0000) - (first_bits << 16 << length);
        const std::uint32_t single = lone[at + i];
        pairs[at + i] = std::bit_cast<Step>(static_cast<Packed>(single + (fits ? seconds[i] : 0)));
        values[at + i] = std::bit_cast<Values>(fits ? bias | start : (single & 0xFFFF0000) | 1);
      }
    }
    at = stop;
  }
}

template <typename Table, typename... Arguments>
std::shared_ptr<const Table> recent_or_new(const HuffmanSpec& spec, Arguments... arguments) {
  constexpr std::size_t kKept = 8;
  thread_local std::list<std::pair<HuffmanSpec, std::shared_ptr<const Table>>> recent;
  const auto found =
      std::ranges::find_if(recent, [&](const auto& entry) { return entry.first == spec; });
  if (found != recent.end()) {
    recent.splice(recent.begin(), recent, found);
  } else {
    if (recent.size() == kKept) recent.pop_back();
    recent.emplace_front(spec, std::make_shared<Table>(spec, arguments...));
  }
  return recent.front().second;
}

}  // namespace

HuffmanTable::HuffmanTable(const HuffmanSpec& spec, bool is_ac) {
  std::uint32_t code = 0;
  for (int length = 1; length <= 16; ++length, code <<= 1) {
    const unsigned count = spec.counts[length - 1];
    if (count_ + count > symbols_.size() || code + count > 1U << length) throw Irregular();
    offsets_[length] = static_cast<int>(count_) - static_cast<int>(code);
    for (unsigned i = 0; i < count; ++i, ++code, ++count_) {
      const int run = spec.symbols[count_] >> 4;
      const int size = spec.symbols[count_] & 15;
      if (!is_ac && run != 0) throw Irregular();
      const Symbol symbol{static_cast<std::uint8_t>(length + size),
                          static_cast<std::uint8_t>(size == 0 && run != 15 ? kEndOfBlock : run + 1),
                          static_cast<std::uint8_t>(length), static_cast<std::uint8_t>(size)};
      symbols_[count_] = symbol;
      if (length <= kBits)
        std::fill_n(&by_bits_[code << (kBits - length)], 1 << (kBits - length), symbol);
    }
    limits_[length] = code << (16 - length);
  }
}

AcTable::AcTable(const HuffmanSpec& spec) : HuffmanTable(spec, true) {
  build_pairs(symbols(), pairs_.data(), values_.data());
  build_skips(symbols(), skips_.data());
}

std::shared_ptr<const HuffmanTable> dc_table(const HuffmanSpec& spec) {
  return recent_or_new<HuffmanTable>(spec, false);
}

std::shared_ptr<const AcTable> ac_table(const HuffmanSpec& spec) {
  return recent_or_new<AcTable>(spec);
}

}  // namespace feedline::jpeg
