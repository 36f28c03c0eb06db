#include <numbers>

#include "transform/ops/affine.h"
#include "transform/ops/common.h"

namespace feedline::ops {
namespace {

constexpr int kAugmentations = static_cast<int>(Augmentation::kInvert);  // those that are drawn

// What each augmentation does at the highest magnitude.
struct Extremes {
  double shear;
  Point shift;
  double degrees;
  double enhancement;
  double dropped_bits;
};

struct Magnitude {
  int bin;
  int bins;

  // In floats and from the nearer end, as torch.linspace does: the last bit can move a pixel.
  double between(double from, double to) const {
    const auto first = static_cast<float>(from);
    const auto last = static_cast<float>(to);
    const float step = (last - first) / static_cast<float>(bins - 1);
    if (bin < bins / 2) return std::fma(step, static_cast<float>(bin), first);
    return std::fma(-step, static_cast<float>(bins - 1 - bin), last);
  }
};

void augment(Plan& plan, Random& random, Augmentation chosen, Magnitude magnitude,
             const Extremes& most, const Sampling& how) {
  using enum Augmentation;
  const double sign = random.chance(0.5) ? -1 : 1;
  const auto amount = [&](double extreme) { return sign * magnitude.between(0, extreme); };
  const double shear = std::atan(amount(most.shear)) * 180 / std::numbers::pi;
  const auto pixels = [&](double extreme) { return std::trunc(amount(extreme)); };
  const auto enhance = [&](Adjustment kind) {
    add_adjustment(plan, kind, 1 + amount(most.enhancement));
  };
  const int bits = 8 - round_side(magnitude.bin * most.dropped_bits / (magnitude.bins - 1));
  const double threshold = magnitude.between(255, 0);
  switch (chosen) {
    case kShearX:
      return add_motion(plan, {.shear = {shear, 0}, .center = Point{0, 0}}, how);
    case kShearY:
      return add_motion(plan, {.shear = {0, shear}, .center = Point{0, 0}}, how);
    case kTranslateX:
      return add_motion(plan, {.shift = {pixels(most.shift.first), 0}}, how);
    case kTranslateY:
      return add_motion(plan, {.shift = {0, pixels(most.shift.second)}}, how);
    case kRotate:
      return add_motion(plan, {.angle = -amount(most.degrees)}, how);
    case kBrightness:
      return enhance(Adjustment::kBrightness);
    case kColor:
      return enhance(Adjustment::kSaturation);
    case kContrast:
      return enhance(Adjustment::kContrast);
    case kSharpness:
      return enhance(Adjustment::kSharpness);
    case kPosterize:
      return add_adjustment(plan, Adjustment::kPosterize, bits);
    case kSolarize:
      return add_adjustment(plan, Adjustment::kSolarize, threshold);
    case kAutoContrast:
      return add_adjustment(plan, Adjustment::kAutoContrast, 0);
    case kEqualize:
      return add_adjustment(plan, Adjustment::kEqualize, 0);
    case kInvert:
      return add_adjustment(plan, Adjustment::kSolarize, 0);
    case kIdentity:
      return;
  }
}

Augmentation draw_augmentation(Random& random) {
  return static_cast<Augmentation>(random.below(kAugmentations));
}

Extremes usual_extremes(Size size) {
  return {0.3, {150.0 / 331 * size.width, 150.0 / 331 * size.height}, 30, 0.9, 4};
}

}  // namespace

OperationPtr auto_augment_step(Augmentation which, int magnitude, Sampling how) {
  return operation([=, how = std::move(how)](Plan& plan, Random& random) {
    augment(plan, random, which, {magnitude, 10}, usual_extremes(plan.size()), how);
  });
}

OperationPtr rand_augment(int count, int magnitude, int bins, Sampling how) {
  return operation([=, how = std::move(how)](Plan& plan, Random& random) {
    for (int i = 0; i < count; ++i) {
      augment(plan, random, draw_augmentation(random), {magnitude, bins},
              usual_extremes(plan.size()), how);
    }
  });
}

OperationPtr trivial_augment_wide(int bins, Sampling how) {
  return operation([=, how = std::move(how)](Plan& plan, Random& random) {
    const Magnitude magnitude{static_cast<int>(random.below(bins)), bins};
    augment(plan, random, draw_augmentation(random), magnitude, {0.99, {32, 32}, 135, 0.99, 6},
            how);
  });
}

}  // namespace feedline::ops
