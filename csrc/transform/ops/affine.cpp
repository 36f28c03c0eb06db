#include "transform/ops/affine.h"

#include <numbers>

#include "transform/kernels/warp.h"
#include "transform/ops/common.h"

namespace feedline::ops {
namespace {

double radians(double degrees) { return degrees * std::numbers::pi / 180; }

// Makes a right angle's sine and cosine exact.
double tidy(double value) { return std::round(value * 1e15) / 1e15; }

Affine backward_matrix(const Motion& motion, Size size) {
  const double angle = radians(motion.angle);
  const double shear_x = std::tan(radians(motion.shear.first));
  const double shear_y = radians(motion.shear.second);
  const double a = tidy(std::cos(angle - shear_y)) / std::cos(shear_y);
  const double c = tidy(std::sin(angle - shear_y)) / std::cos(shear_y);
  const double b = -a * shear_x - tidy(std::sin(angle));
  const double d = -c * shear_x + tidy(std::cos(angle));
  const double scale = motion.scale;
  const Affine linear{d / scale, -b / scale, 0, -c / scale, a / scale, 0};
  const auto [x, y] = motion.center.value_or(Point{size.width / 2.0, size.height / 2.0});
  Affine result = linear;
  result.x0 = linear.map_x(-x - motion.shift.first, -y - motion.shift.second) + x;
  result.y0 = linear.map_y(-x - motion.shift.first, -y - motion.shift.second) + y;
  return result;
}

// Grows the canvas to hold the whole of a rotated picture.
Size expand(Affine& backward, Size size, bool about_the_middle) {
  const double w = size.width;
  const double h = size.height;
  const auto extent = [](std::initializer_list<double> corners) {
    return round_side(std::ceil(std::max(corners)) - std::floor(std::min(corners)));
  };
  const Affine& m = backward;
  Size grown{extent({m.map_x(0, 0), m.map_x(w, 0), m.map_x(w, h), m.map_x(0, h)}),
             extent({m.map_y(0, 0), m.map_y(w, 0), m.map_y(w, h), m.map_y(0, h)})};
  if (m.xx == 0 && about_the_middle) grown = {size.height, size.width};
  const double x = m.map_x((w - grown.width) / 2, (h - grown.height) / 2);
  const double y = m.map_y((w - grown.width) / 2, (h - grown.height) / 2);
  backward.x0 = x;
  backward.y0 = y;
  return grown;
}

}  // namespace

void add_warp(Plan& plan, const Affine& backward, Size size, const Sampling& how) {
  plan.add(Warp{backward, size, how.filter, fill_for(plan, how.fill)});
}

void add_motion(Plan& plan, const Motion& motion, const Sampling& how) {
  Affine backward = backward_matrix(motion, plan.size());
  const Size size = motion.expand ? expand(backward, plan.size(), !motion.center) : plan.size();
  add_warp(plan, backward, size, how);
}

OperationPtr affine(int width, int height, std::array<double, 6> backward, Sampling how) {
  const Size to{width, height};
  const Affine matrix{backward[0], backward[1], backward[2], backward[3], backward[4], backward[5]};
  return operation([=, how = std::move(how)](Plan& plan) { add_warp(plan, matrix, to, how); },
                   gives_size(to));
}

OperationPtr random_rotation(Range degrees, bool expand, std::optional<Point> center,
                             Sampling how) {
  return operation(
      [=, how = std::move(how)](Plan& plan, Random& random) {
        add_motion(plan, {.angle = -draw_from(degrees, random), .center = center, .expand = expand},
                   how);
      },
      [=](Forecast& result) {
        if (expand) result.size.reset();
      });
}

OperationPtr random_affine(Range degrees, Point translate, Range scale, Range shear_x,
                           Range shear_y, std::optional<Point> center, Sampling how) {
  return operation([=, how = std::move(how)](Plan& plan, Random& random) {
    const auto shift = [&](double most) { return std::nearbyint(random.uniform(-most, most)); };
    // A braced list is evaluated in order.
    const Motion motion{
        draw_from(degrees, random),
        {shift(translate.first * plan.size().width), shift(translate.second * plan.size().height)},
        draw_from(scale, random),
        {draw_from(shear_x, random), draw_from(shear_y, random)},
        center};
    add_motion(plan, motion, how);
  });
}

}  // namespace feedline::ops
