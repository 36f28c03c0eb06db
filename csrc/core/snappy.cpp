#include "core/snappy.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "core/bytes.h"

namespace feedline::snappy {
namespace {

constexpr std::size_t kFragment = std::size_t{1} << 16;

struct Element {
  bool is_literal;
  std::size_t header;
  std::size_t length;
  std::size_t distance;

  std::size_t stored_size() const { return header + (is_literal ? length : 0); }
};

std::optional<Element> element_at(ByteSpan input, std::size_t at) {
  if (at >= input.size()) return std::nullopt;
  const std::size_t kind = input[at] & 3;
  const std::size_t high = input[at] >> 2;
  const std::size_t extra = kind == 0 ? std::max<std::size_t>(high, 59) - 59 : 1U << (kind - 1);
  if (at + extra >= input.size()) return std::nullopt;
  const std::size_t number = extra ? little_endian(input, at + 1, static_cast<int>(extra)) : high;
  if (kind == 0) return Element{true, 1 + extra, number + 1, 0};
  if (kind == 1) return Element{false, 2, 4 + (high & 7), (high >> 3) << 8 | number};
  return Element{false, 1 + extra, high + 1, number};
}

}  // namespace

std::vector<std::pair<std::int64_t, std::int64_t>> fragments(ByteSpan input) {
  std::vector<std::pair<std::int64_t, std::int64_t>> found;
  std::size_t at = 0;
  std::size_t made = 0;
  while (const auto element = element_at(input, at)) {
    at += element->stored_size();
    made += element->length;
    if (made % kFragment == 0) found.emplace_back(at, made);
  }
  return found;
}

std::int64_t decompress(ByteSpan input, std::span<std::uint8_t> output) {
  std::size_t at = 0;
  std::size_t made = 0;
  while (made < output.size()) {
    const auto element = element_at(input, at);
    if (!element) break;
    std::size_t count = std::min(element->length, output.size() - made);
    std::uint8_t* const into = output.data() + made;
    if (element->is_literal) {
      count = std::min(count, input.size() - at - element->header);
      std::memcpy(into, input.data() + at + element->header, count);
    } else {
      if (element->distance == 0 || element->distance > made) return -1;
      const std::uint8_t* const from = into - element->distance;
      for (std::size_t i = 0; i < count; ++i) into[i] = from[i];  // they may overlap
    }
    at += element->stored_size();
    made += count;
  }
  return static_cast<std::int64_t>(made);
}

}  // namespace feedline::snappy
