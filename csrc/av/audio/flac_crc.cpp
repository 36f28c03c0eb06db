#include "av/audio/flac_crc.h"

#include <array>
#include <cstdint>

namespace feedline::av {
namespace {

constexpr unsigned kPolynomial = 0x8005;
constexpr std::size_t kStep = 16;

// [n][byte] is the CRC of that byte followed by n zero bytes.
constexpr auto kTables = [] {
  std::array<std::array<std::uint16_t, 256>, kStep> tables{};
  for (unsigned byte = 0; byte < 256; ++byte) {
    unsigned crc = byte << 8;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = ((crc << 1) ^ ((crc >> 15) * kPolynomial)) & 0xFFFF;
      table[byte] = static_cast<std::uint16_t>(crc);
    }
  }
  return tables;
}();

}  // namespace

bool flac_frame_is_whole(ByteSpan frame) {
  unsigned crc = 0;
  for (; frame.size() >= kStep; frame = frame.subspan(kStep)) {
    crc = kTables[kStep - 1][frame[0] ^ (crc >> 8)] ^ kTables[kStep - 2][frame[1] ^ (crc & 0xFF)];
    for (std::size_t i = 2; i < kStep; ++i) crc ^= kTables[kStep - 1 - i][frame[i]];
  }
  for (const std::uint8_t byte : frame) crc = ((crc << 8) & 0xFFFF) ^ kTables[0][byte ^ (crc >> 8)];
  return crc == 0;
}

}  // namespace feedline::av
