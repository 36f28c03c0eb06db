#include "transform/annotations.h"

#include <algorithm>

namespace feedline {
namespace {

std::array<float, 2> moved(std::array<float, 2> point, const Affine& forward) {
  return {static_cast<float>(forward.map_x(point[0], point[1])),
          static_cast<float>(forward.map_y(point[0], point[1]))};
}

void move_box(Box& box, const Mapping& mapping) {
  auto [left, top, right, bottom] = box.corners;
  if (left >= right || top >= bottom) {
    right = left;
    bottom = top;
  }
  const Affine& m = mapping.forward;
  const std::array points{moved({left, top}, m), moved({right, top}, m), moved({left, bottom}, m),
                          moved({right, bottom}, m)};
  for (int axis = 0; axis < 2; ++axis) {
    const auto [low, high] =
        std::minmax({points[0][axis], points[1][axis], points[2][axis], points[3][axis]});
    box.corners[axis] = low;
    box.corners[axis + 2] = high;
  }
  box.cut_to(mapping.size);
}

}  // namespace

void Box::cut_to(Size size) {
  for (int i = 0; i < 4; ++i) {
    corners[i] =
        std::clamp(corners[i], 0.0F, static_cast<float>(i % 2 == 0 ? size.width : size.height));
  }
}

void Annotations::follow(const Mapping& mapping) {
  mask_fills.push_back(mask_fill);
  for (auto& point : keypoints) point = moved(point, mapping.forward);
  if (!boxes) return;
  for (Box& box : *boxes) move_box(box, mapping);
}

}  // namespace feedline
