#include "transform/kernels/colour.h"
#include "transform/ops/affine.h"
#include "transform/ops/common.h"

namespace feedline::ops {
namespace {

// `level` is the magnitude over ten, and `sign` a fair coin.
void change(Plan& plan, TimmChange which, double level, double sign, const TimmSettings& settings,
            const Sampling& how) {
  using enum TimmChange;
  const Size size = plan.size();
  const auto warp = [&](Affine backward) { add_warp(plan, backward, size, how); };
  const auto adjust = [&](Adjustment kind, double amount) { add_adjustment(plan, kind, amount); };
  const double factor =
      settings.increasing ? std::max(0.1, 1 + sign * level * 0.9) : level * 1.8 + 0.1;
  const double bits = std::floor(level * 4);
  const double threshold = std::min(std::floor(level * 256), 256.0);
  const double shift = sign * level * settings.shift;
  switch (which) {
    case kAutoContrast:
      return adjust(Adjustment::kAutoContrast, 0);
    case kEqualize:
      return adjust(Adjustment::kEqualize, 0);
    case kInvert:
      return adjust(Adjustment::kSolarize, 0);
    case kPosterize:
      return adjust(Adjustment::kPosterize, settings.increasing ? 4 - bits : bits);
    case kPosterizeOriginal:
      return adjust(Adjustment::kPosterize, bits + 4);
    case kSolarize:
      return adjust(Adjustment::kSolarize, settings.increasing ? 256 - threshold : threshold);
    case kSolarizeAdd:
      return plan.add_colour_step([amount = round_side(std::floor(level * 110))](Planes& planes) {
        brighten_shadows(planes, amount);
      });
    case kColor:
      return adjust(Adjustment::kSaturation, factor);
    case kDesaturate:
      return adjust(Adjustment::kSaturation, 1 - std::min(0.5 + 0.5 * level, 1.0));
    case kContrast:
      return adjust(Adjustment::kContrast, factor);
    case kBrightness:
      return adjust(Adjustment::kBrightness, factor);
    case kSharpness:
      return adjust(Adjustment::kSharpness, factor);
    case kRotate:
      return add_motion(plan, {.angle = -sign * level * 30}, how);
    case kShearX:
      return warp({.xy = sign * level * 0.3});
    case kShearY:
      return warp({.yx = sign * level * 0.3});
    case kTranslateX:
      return warp({.x0 = shift});
    case kTranslateY:
      return warp({.y0 = shift});
    case kTranslateXRel:
      return warp({.x0 = shift * size.width});
    case kTranslateYRel:
      return warp({.y0 = shift * size.height});
  }
}

}  // namespace

OperationPtr timm_change(TimmChange which, TimmSettings settings, Sampling how) {
  return operation([=, how = std::move(how)](Plan& plan, Random& random) {
    double magnitude = settings.magnitude;
    if (std::isinf(settings.deviation)) {
      magnitude *= random.uniform();
    } else {
      magnitude += settings.deviation * random.normal();
    }
    const double level = std::clamp(magnitude, 0.0, settings.most) / 10;
    change(plan, which, level, random.chance(0.5) ? -1 : 1, settings, how);
  });
}

}  // namespace feedline::ops
