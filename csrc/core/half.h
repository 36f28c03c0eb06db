#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace feedline {

inline float float16_value(std::uint16_t bits) {
  const std::uint32_t rest = bits & 0x7FFFU;
  const float magnitude = rest >= 0x7C00 ? std::bit_cast<float>(0x7F800000U | rest << 13)
                                         : std::bit_cast<float>(rest << 13) * 0x1p112F;
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

// The bits of the nearest 16-bit float, with ties to even.

inline std::uint16_t bfloat16_bits(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

inline std::uint16_t float16_bits(float value) {
  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return 0x7E00;
  if (magnitude >= 65520) return static_cast<std::uint16_t>(sign | 0x7C00);
  if (magnitude < 0x1p-14F)
    return static_cast<std::uint16_t>(sign | std::lrint(magnitude * 0x1p24F));
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(magnitude) - (112U << 23);
  return static_cast<std::uint16_t>(sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13);
}

}  // namespace feedline
