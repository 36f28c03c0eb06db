#include "transform/kernels/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "core/half.h"

namespace feedline {
namespace {

struct Float16 {
  std::uint16_t bits;
};
struct Bfloat16 {
  std::uint16_t bits;
};

template <typename Visit>
auto with_type(Dtype dtype, const Visit& visit) {
  switch (dtype) {
    case Dtype::kUint8:
      return visit(std::uint8_t{});
    case Dtype::kUint16:
      return visit(std::uint16_t{});
    case Dtype::kUint32:
      return visit(std::uint32_t{});
    case Dtype::kUint64:
      return visit(std::uint64_t{});
    case Dtype::kInt8:
      return visit(std::int8_t{});
    case Dtype::kInt16:
      return visit(std::int16_t{});
    case Dtype::kInt32:
      return visit(std::int32_t{});
    case Dtype::kInt64:
      return visit(std::int64_t{});
    case Dtype::kFloat16:
      return visit(Float16{});
    case Dtype::kBfloat16:
      return visit(Bfloat16{});
    case Dtype::kFloat32:
      return visit(float{});
    default:
      return visit(double{});
  }
}

template <typename Item>
double value_of(Item item) {
  if constexpr (std::is_same_v<Item, Float16>) {
    return float16_value(item.bits);
  } else if constexpr (std::is_same_v<Item, Bfloat16>) {
    return std::bit_cast<float>(std::uint32_t{item.bits} << 16);
  } else {
    return static_cast<double>(item);
  }
}

template <typename Item>
Item item_of(double value) {
  if constexpr (std::is_same_v<Item, Float16>) {
    return {float16_bits(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<Item, Bfloat16>) {
    return {bfloat16_bits(static_cast<float>(value))};
  } else if constexpr (std::is_floating_point_v<Item>) {
    return static_cast<Item>(value);
  } else {
    using Range = std::numeric_limits<Item>;
    if (!(value > static_cast<double>(Range::min()))) return Range::min();
    if (value >= static_cast<double>(Range::max())) return Range::max();
    return static_cast<Item>(value + std::copysign(0.5, value));
  }
}

template <std::size_t kBytes>
void copy_sized(const std::uint8_t* from, std::size_t from_step, std::uint8_t* to,
                std::size_t to_step, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * kBytes, from + i * from_step * kBytes, kBytes);
  }
}

// Weights are floats, whose sum is one only to 7 digits. Large values need more.
std::vector<double> exact_weights(const Taps& taps) {
  std::vector<double> weights(taps.weights.begin(), taps.weights.end());
  for (std::size_t at = 0; at < weights.size(); at += taps.count) {
    double total = 0;
    for (int k = 0; k < taps.count; ++k) total += weights[at + k];
    for (int k = 0; k < taps.count; ++k) weights[at + k] /= total;
  }
  return weights;
}

}  // namespace

void load_values(const std::uint8_t* from, Dtype dtype, std::size_t step,
                 std::span<double> values) {
  with_type(dtype, [&](auto item) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&item, from + i * step * sizeof item, sizeof item);
      values[i] = value_of(item);
    }
  });
}

void store_values(std::span<const double> values, Dtype dtype, std::uint8_t* to, std::size_t step) {
  with_type(dtype, [&](auto item) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      item = item_of<decltype(item)>(values[i]);
      std::memcpy(to + i * step * sizeof item, &item, sizeof item);
    }
  });
}

void copy_items(const std::uint8_t* from, std::size_t from_step, std::uint8_t* to,
                std::size_t to_step, std::size_t count, std::size_t item_bytes) {
  if (from_step == 1 && to_step == 1) {
    std::memcpy(to, from, count * item_bytes);
    return;
  }
  if (item_bytes == 1) copy_sized<1>(from, from_step, to, to_step, count);
  if (item_bytes == 2) copy_sized<2>(from, from_step, to, to_step, count);
  if (item_bytes == 4) copy_sized<4>(from, from_step, to, to_step, count);
  if (item_bytes == 8) copy_sized<8>(from, from_step, to, to_step, count);
}

void fill_items(double value, Dtype dtype, std::uint8_t* to, std::size_t count) {
  with_type(dtype, [&]<typename Item>(Item) {
    std::fill_n(reinterpret_cast<Item*>(to), count, item_of<Item>(value));
  });
}

double largest_level(Dtype dtype) {
  if (is_float(dtype)) return 1;
  return std::ldexp(1, static_cast<int>(8 * item_size(dtype)) - (is_unsigned(dtype) ? 0 : 1)) - 1;
}

bool holds(Dtype dtype, double value) {
  if (is_float(dtype)) return dtype != Dtype::kFloat16 || !(std::abs(value) > 65504);
  const double most = largest_level(dtype);
  return value <= most && value >= (is_unsigned(dtype) ? 0 : -most - 1);
}

std::string type_name(Dtype dtype) {
  const std::string bits = std::to_string(8 * item_size(dtype));
  if (is_float(dtype)) return (dtype == Dtype::kBfloat16 ? "bfloat" : "float") + bits;
  return (is_unsigned(dtype) ? "uint" : "int") + bits;
}

void resample_values(const Resampling& work) {
  const auto& [from, across, down, transpose, into, first_channel] = work;
  const std::size_t channels = from.channels;
  const std::size_t item = item_size(from.dtype);
  const std::vector<double> across_weights = exact_weights(across);
  const std::vector<double> down_weights = exact_weights(down);
  std::vector<double> row((across.end - across.begin) * channels);
  std::vector<double> line(row.size());
  std::vector<double> result(across.outputs());
  const std::uint8_t* left = from.data + across.begin * channels * item;
  for (int y = 0; y < down.outputs(); ++y) {
    std::ranges::fill(line, 0.0);
    for (int k = 0; k < down.count; ++k) {
      const double weight = down_weights[static_cast<std::size_t>(y) * down.count + k];
      if (weight == 0) continue;
      load_values(left + (down.first[y] + k) * from.stride, from.dtype, 1, row);
      for (std::size_t i = 0; i < line.size(); ++i) line[i] += weight * row[i];
    }
    for (int c = 0; c < from.channels; ++c) {
      const double* weights = across_weights.data();
      for (int x = 0; x < across.outputs(); ++x, weights += across.count) {
        const double* samples = &line[(across.first[x] - across.begin) * channels + c];
        double sum = 0;
        for (int k = 0; k < across.count; ++k) {
          sum += weights[k] == 0 ? 0 : weights[k] * samples[k * channels];
        }
        result[x] = sum;
      }
      if (transpose) {
        store_values(result, from.dtype, into.row(first_channel + c, 0) + y * item,
                     into.stride() / item);
      } else {
        store_values(result, from.dtype, into.row(first_channel + c, y), 1);
      }
    }
  }
}

}  // namespace feedline
