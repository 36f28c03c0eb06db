#pragma once

#include <algorithm>
#include <array>

#include "core/source.h"

namespace feedline::av {

// Outside the file it reads zeros.
template <std::size_t kCount>
std::array<std::uint8_t, kCount> peek(Reader& reader, std::int64_t offset) {
  std::array<std::uint8_t, kCount> bytes{};
  const std::int64_t count = std::clamp<std::int64_t>(reader.size() - offset, 0, kCount);
  if (offset >= 0) reader.read_exactly(offset, std::span(bytes).first(count));
  return bytes;
}

}  // namespace feedline::av
