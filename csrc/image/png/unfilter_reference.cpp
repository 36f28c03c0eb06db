#include <cstdlib>

#include "image/png/unfilter.h"

namespace feedline::png {
namespace {

int paeth(int left, int up, int corner) {
  const auto distance = [&](int value) { return std::abs(left + up - corner - value); };
  if (distance(left) <= std::min(distance(up), distance(corner))) return left;
  return distance(up) <= distance(corner) ? up : corner;
}

int predict(RowFilter filter, int left, int up, int corner) {
  if (filter == RowFilter::kSub) return left;
  if (filter == RowFilter::kUp) return up;
  if (filter == RowFilter::kAverage) return (left + up) / 2;
  return filter == RowFilter::kPaeth ? paeth(left, up, corner) : 0;
}

}  // namespace

void unfilter_reference(const Unfiltering& work) {
  for (int y = work.top; y < work.bottom; ++y) {
    std::uint8_t* row = work.rows.row(y);
    const std::uint8_t* above = work.rows.row(y - 1);
    const RowFilter filter = work.rows.filter(y);
    for (std::ptrdiff_t x = 0; x < work.bytes; ++x) {
      const std::ptrdiff_t back = x - work.pixel_bytes;
      row[x] += predict(filter, back < 0 ? 0 : row[back], above[x], back < 0 ? 0 : above[back]);
    }
  }
}

}  // namespace feedline::png
