#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/buffer.h"

namespace feedline {

inline std::string_view as_text(ByteSpan bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline ByteSpan as_bytes(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

inline bool has_at(ByteSpan bytes, std::size_t offset, std::string_view text) {
  return offset <= bytes.size() && as_text(bytes.subspan(offset)).starts_with(text);
}

// Both read `count` bytes, of which those past the end count as zero.
inline std::uint32_t big_endian(ByteSpan bytes, std::size_t offset, int count) {
  std::uint32_t value = 0;
  for (std::size_t at = offset; at < offset + count; ++at) {
    value = value << 8 | (at < bytes.size() ? bytes[at] : 0);
  }
  return value;
}

inline std::uint32_t little_endian(ByteSpan bytes, std::size_t offset, int count) {
  return __builtin_bswap32(big_endian(bytes, offset, count) << (32 - 8 * count));
}

// A read position in memory, for libraries that pull their input through a callback.
class ByteCursor {
 public:
  explicit ByteCursor(ByteSpan bytes) : bytes_(bytes) {}

  ByteSpan bytes() const { return bytes_; }
  std::size_t position() const { return position_; }
  void seek(std::size_t position) { position_ = position; }

  std::size_t read(void* into, std::size_t count) {
    const ByteSpan rest = bytes_.subspan(std::min(position_, bytes_.size()));
    count = std::min(count, rest.size());
    std::copy_n(rest.begin(), count, static_cast<std::uint8_t*>(into));
    position_ += count;
    return count;
  }

 private:
  ByteSpan bytes_;
  std::size_t position_ = 0;
};

}  // namespace feedline
