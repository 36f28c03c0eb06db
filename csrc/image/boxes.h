#pragma once

#include <cstdint>
#include <string_view>

#include "core/bytes.h"

namespace feedline {

// HEIF and JP2 are made of nested boxes. This gives as much as there is of the contents of the
// next box of `type`, or nothing, and moves `boxes` past it.
inline ByteSpan take_box(ByteSpan& boxes, std::string_view type) {
  while (boxes.size() >= 16) {
    const ByteSpan box = boxes;
    std::uint64_t size = big_endian(box, 0, 4);
    const std::size_t header = size == 1 ? 16 : 8;
    if (size == 1) size = std::uint64_t{big_endian(box, 8, 4)} << 32 | big_endian(box, 12, 4);
    if (size < header || size > box.size()) size = box.size();
    boxes = box.subspan(size);
    if (has_at(box, 4, type)) return box.subspan(header, size - header);
  }
  return {};
}

inline ByteSpan find_box(ByteSpan boxes, std::string_view type) { return take_box(boxes, type); }

}  // namespace feedline
