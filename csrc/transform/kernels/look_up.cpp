#include "transform/kernels/look_up.h"

#include <array>
#include <cstring>

namespace feedline {
namespace {

template <typename Item>
void write_items(const Planes& planes, ByteSpan table, std::uint8_t* out) {
  auto* __restrict to = reinterpret_cast<Item*>(out);
  const int width = planes.width();
  std::array<Item, kLevels> values{};
  for (int c = 0; c < planes.channels(); ++c) {
    std::memcpy(values.data(), table.data() + c * sizeof values, sizeof values);
    for (int y = 0; y < planes.height(); ++y, to += width) {
      const std::uint8_t* __restrict row = planes.row(c, y);
#pragma GCC unroll 8
      for (int x = 0; x < width; ++x) to[x] = values[row[x]];
    }
  }
}

}  // namespace

void write_looked_up(const Planes& planes, ByteSpan table, std::uint8_t* out) {
  const std::size_t item = table.size() / kLevels / planes.channels();
  if (item == 1) write_items<std::uint8_t>(planes, table, out);
  if (item == 2) write_items<std::uint16_t>(planes, table, out);
  if (item == 4) write_items<std::uint32_t>(planes, table, out);
}

}  // namespace feedline
