#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedline {

enum class Dtype : std::uint8_t {
  kUint8,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kInt64,
  kUint16,
  kInt8,
  kInt16,
  kInt32,
  kUint32,
  kUint64
};

constexpr std::size_t item_size(Dtype dtype) {
  switch (dtype) {
    case Dtype::kUint8:
    case Dtype::kInt8:
      return 1;
    case Dtype::kUint16:
    case Dtype::kInt16:
    case Dtype::kFloat16:
    case Dtype::kBfloat16:
      return 2;
    case Dtype::kUint32:
    case Dtype::kInt32:
    case Dtype::kFloat32:
      return 4;
    default:
      return 8;
  }
}

constexpr bool is_float(Dtype dtype) {
  return dtype == Dtype::kFloat16 || dtype == Dtype::kBfloat16 || dtype == Dtype::kFloat32 ||
         dtype == Dtype::kFloat64;
}

constexpr bool is_unsigned(Dtype dtype) {
  return dtype == Dtype::kUint8 || dtype == Dtype::kUint16 || dtype == Dtype::kUint32 ||
         dtype == Dtype::kUint64;
}

// The shape and type of a C-contiguous array.
struct ArraySpec {
  Dtype dtype = Dtype::kUint8;
  std::vector<std::int64_t> shape;

  bool operator==(const ArraySpec&) const = default;

  // Saturates, so that an absurd shape fails a limit instead of wrapping.
  std::size_t bytes() const {
    std::size_t total = item_size(dtype);
    for (const std::int64_t extent : shape) {
      if (__builtin_mul_overflow(total, extent, &total)) total = SIZE_MAX;
    }
    return total;
  }

  ArraySpec stacked(std::int64_t count) const {
    ArraySpec result = *this;
    result.shape.insert(result.shape.begin(), count);
    return result;
  }
};

}  // namespace feedline
