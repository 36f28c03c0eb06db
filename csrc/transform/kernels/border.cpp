#include "transform/kernels/border.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "transform/kernels/values.h"

namespace feedline {

int border_index(int index, int size, Border border) {
  if (index >= 0 && index < size) return index;
  if (border == Border::kConstant) return -1;
  if (border == Border::kEdge || size == 1) return std::clamp(index, 0, size - 1);
  const int period = border == Border::kReflect ? 2 * size - 2 : 2 * size;
  const int phase = (index % period + period) % period;
  if (phase < size) return phase;
  return border == Border::kReflect ? period - phase : period - 1 - phase;
}

Rect Pad::reach(Size whole, Rect part) const {
  if (border != Border::kConstant) return Rect::all_of(whole);
  const int left = std::clamp(part.x - to.x, 0, whole.width - 1);
  const int top = std::clamp(part.y - to.y, 0, whole.height - 1);
  return {left, top, std::clamp(part.x - to.x + part.width, left + 1, whole.width) - left,
          std::clamp(part.y - to.y + part.height, top + 1, whole.height) - top};
}

Planes Pad::apply(const Planes& planes, Size whole, Rect part) const {
  const Rect held = reach(whole, part);
  const Dtype dtype = planes.dtype();
  const std::size_t item = item_size(dtype);
  const int left = to.x + held.x - part.x;  // of the planes, in the part
  const int top = to.y + held.y - part.y;
  const int begin = std::clamp(left, 0, part.width);
  const int end = std::clamp(left + held.width, begin, part.width);
  std::vector<std::pair<int, int>> repeated;
  for (int x = 0; x < part.width && border != Border::kConstant; ++x) {
    if (x < begin || x >= end) repeated.emplace_back(x, border_index(x - left, held.width, border));
  }
  Planes padded(part.size(), planes.channels(), dtype);
  for (int c = 0; c < planes.channels(); ++c) {
    for (int y = 0; y < part.height; ++y) {
      std::uint8_t* out = padded.row(c, y);
      const int source = border_index(y - top, held.height, border);
      if (source < 0) {
        fill_items(fill[c], dtype, out, part.width);
        continue;
      }
      const std::uint8_t* row = planes.row(c, source);
      if (begin < end)
        std::memcpy(out + begin * item, row + (begin - left) * item, (end - begin) * item);
      if (border == Border::kConstant) {
        fill_items(fill[c], dtype, out, begin);
        fill_items(fill[c], dtype, out + end * item, part.width - end);
      }
      for (const auto& [x, from] : repeated) {
        for (std::size_t b = 0; b < item; ++b) out[x * item + b] = row[from * item + b];
      }
    }
  }
  return padded;
}

}  // namespace feedline
