#include "core/padding.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

#include "core/half.h"

namespace feedline::padding {
namespace {

template <typename Item>
Pattern repeated(Item item) {
  Pattern fill;
  for (std::size_t at = 0; at < fill.size(); at += sizeof item)
    std::memcpy(&fill[at], &item, sizeof item);
  return fill;
}

template <typename Item>
std::optional<Pattern> integer_fill(double value) {
  const double end = std::ldexp(1.0, std::numeric_limits<Item>::digits);
  const double least = std::numeric_limits<Item>::is_signed ? -end : 0;
  if (value != std::trunc(value) || value < least || value >= end) return std::nullopt;
  return repeated(static_cast<Item>(value));
}

std::optional<Pattern> float_fill(double value, Dtype dtype) {
  constexpr std::uint16_t kHalfInfinity = 0x7C00;
  constexpr std::uint16_t kBfloatInfinity = 0x7F80;
  if (dtype == Dtype::kFloat64) return repeated(value);
  const bool is_finite = std::isfinite(value);
  if (is_finite && std::abs(value) > std::numeric_limits<float>::max()) return std::nullopt;
  const auto single = static_cast<float>(value);
  if (dtype == Dtype::kFloat32) return repeated(single);
  const bool is_half = dtype == Dtype::kFloat16;
  const std::uint16_t bits = is_half ? float16_bits(single) : bfloat16_bits(single);
  if (is_finite && (bits & 0x7FFF) == (is_half ? kHalfInfinity : kBfloatInfinity))
    return std::nullopt;
  return repeated(bits);
}

void write_fill(std::uint8_t* out, std::size_t bytes, Pattern fill) {
  if (fill == repeated(fill[0])) {
    std::memset(out, fill[0], bytes);
    return;
  }
  for (; bytes >= fill.size(); bytes -= fill.size(), out += fill.size())
    std::memcpy(out, fill.data(), fill.size());
  std::memcpy(out, fill.data(), bytes);
}

struct Block {
  std::span<const std::int64_t> shape;
  std::size_t bytes;

  Block inner() const { return {shape.subspan(1), bytes / shape[0]}; }
};

// From the end to the start, so that nothing is overwritten before it has moved.
void pad_block(const std::uint8_t* in, Block from, std::uint8_t* out, Block to, Pattern fill) {
  const Block inner_from = from.inner();
  const Block inner_to = to.inner();
  const std::size_t used = from.shape[0] * inner_to.bytes;
  write_fill(out + used, to.bytes - used, fill);
  if (inner_from.bytes == inner_to.bytes) {
    if (in != out) std::memmove(out, in, from.bytes);
    return;
  }
  for (std::int64_t i = from.shape[0] - 1; i >= 0; --i)
    pad_block(in + i * inner_from.bytes, inner_from, out + i * inner_to.bytes, inner_to, fill);
}

}  // namespace

std::optional<Pattern> pattern_of(double value, Dtype dtype) {
  switch (dtype) {
    case Dtype::kUint8:
      return integer_fill<std::uint8_t>(value);
    case Dtype::kUint16:
      return integer_fill<std::uint16_t>(value);
    case Dtype::kUint32:
      return integer_fill<std::uint32_t>(value);
    case Dtype::kUint64:
      return integer_fill<std::uint64_t>(value);
    case Dtype::kInt8:
      return integer_fill<std::int8_t>(value);
    case Dtype::kInt16:
      return integer_fill<std::int16_t>(value);
    case Dtype::kInt32:
      return integer_fill<std::int32_t>(value);
    case Dtype::kInt64:
      return integer_fill<std::int64_t>(value);
    default:
      return float_fill(value, dtype);
  }
}

void write(const std::uint8_t* in, const ArraySpec& spec, std::uint8_t* out, const ArraySpec& room,
           Pattern fill) {
  if (spec.bytes() == 0) {
    write_fill(out, room.bytes(), fill);
  } else if (spec != room) {
    pad_block(in, {spec.shape, spec.bytes()}, out, {room.shape, room.bytes()}, fill);
  } else if (in != out) {
    std::memcpy(out, in, spec.bytes());
  }
}

}  // namespace feedline::padding
