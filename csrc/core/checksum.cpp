#include "core/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace feedline {

Checksum checksum(ByteSpan bytes, std::uint64_t seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
  return {hash.low64, hash.high64};
}

Checksum keyed_checksum(ByteSpan key, ByteSpan data) {
  return data.empty() ? checksum(key) : checksum(data, checksum(key)[0]);
}

std::string hexadecimal(const Checksum& sum) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const std::byte byte : std::as_bytes(std::span(sum))) {
    text += kDigits[std::to_integer<int>(byte) >> 4];
    text += kDigits[std::to_integer<int>(byte) & 15];
  }
  return text;
}

}  // namespace feedline
