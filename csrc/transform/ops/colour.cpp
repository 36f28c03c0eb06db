#include "transform/kernels/colour.h"

#include "transform/kernels/blur.h"
#include "transform/ops/common.h"

namespace feedline::ops {

void add_adjustment(Plan& plan, Adjustment kind, double amount) {
  plan.add_colour_step([=](Planes& planes) {
    const auto factor = static_cast<float>(amount);
    switch (kind) {
      case Adjustment::kBrightness:
        return adjust_brightness(planes, factor);
      case Adjustment::kContrast:
        return adjust_contrast(planes, factor);
      case Adjustment::kSaturation:
        return adjust_saturation(planes, factor);
      case Adjustment::kHue:
        return adjust_hue(planes, amount);
      case Adjustment::kSharpness:
        return adjust_sharpness(planes, factor);
      case Adjustment::kPosterize:
        return posterize(planes, static_cast<int>(std::clamp(amount, 0.0, 8.0)));
      case Adjustment::kSolarize:
        return solarize(planes, amount);
      case Adjustment::kAutoContrast:
        return autocontrast(planes);
      case Adjustment::kEqualize:
        return equalize(planes);
    }
  });
}

OperationPtr adjust(Adjustment kind, double amount) {
  return operation([=](Plan& plan) { add_adjustment(plan, kind, amount); });
}

OperationPtr color_jitter(std::optional<Range> brightness, std::optional<Range> contrast,
                          std::optional<Range> saturation, std::optional<Range> hue) {
  const std::array ranges{brightness, contrast, saturation, hue};  // in the order of Adjustment
  return operation([ranges](Plan& plan, Random& random) {
    for (const int at : shuffled(4, random)) {
      if (const auto& range = ranges[at])
        add_adjustment(plan, static_cast<Adjustment>(at), draw_from(*range, random));
    }
  });
}

OperationPtr grayscale(std::optional<int> channels) {
  return operation(
      [=](Plan& plan) {
        const int after = channels.value_or(plan.channels());
        plan.add_colour_step([=](Planes& planes) { to_grey(planes, after); }, after);
      },
      [=](Forecast& result) {
        if (channels) result.channels = channels;
      });
}

OperationPtr to_rgb() {
  return operation(
      [](Plan& plan) {
        if (plan.bands() == Bands{3}) return;
        const auto order = plan.channels() == 1 ? std::array{0, 0, 0} : std::array{0, 1, 2};
        plan.add_colour_step([=](Planes& planes) { select_channels(planes, order); }, 3);
      },
      [](Forecast& result) { result.channels = 3; });
}

OperationPtr shuffle_channels() {
  return operation([](Plan& plan, Random& random) {
    plan.add_colour_step([order = shuffled(plan.channels(), random)](Planes& planes) {
      select_channels(planes, order);
    });
  });
}

OperationPtr gaussian_blur(int width, int height, Range sigma) {
  OperationPtr blur = operation([=](Plan& plan, Random& random) {
    plan.add_colour_step([=, drawn = draw_from(sigma, random)](Planes& planes) {
      feedline::gaussian_blur(planes, {width, height}, drawn);
    });
  });
  return sigma.first == sigma.second ? without_choice(blur) : blur;
}

}  // namespace feedline::ops
