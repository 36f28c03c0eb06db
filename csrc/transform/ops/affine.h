#pragma once

#include "transform/ops/operations.h"

namespace feedline::ops {

// The arguments of torchvision's `affine`, with angles in degrees, clockwise.
struct Motion {
  double angle = 0;
  Point shift{0, 0};
  double scale = 1;
  Point shear{0, 0};
  std::optional<Point> center;
  bool expand = false;
};

void add_warp(Plan& plan, const Affine& backward, Size size, const Sampling& how);
void add_motion(Plan& plan, const Motion& motion, const Sampling& how);

}  // namespace feedline::ops
