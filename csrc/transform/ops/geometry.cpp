#include "transform/ops/common.h"

namespace feedline::ops {
namespace {

Rect random_place(Size whole, Size part, Random& random) {
  const auto y = static_cast<int>(random.below(whole.height - part.height + 1));
  const auto x = static_cast<int>(random.below(whole.width - part.width + 1));
  return {x, y, part.width, part.height};
}

Rect random_box(Size whole, Range scale, Range ratio, Random& random) {
  constexpr int kAttempts = 10;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area = draw_from(scale, random) * whole.width * whole.height;
    const double aspect = draw_ratio(ratio, random);
    const Size box{round_side(std::sqrt(area * aspect)), round_side(std::sqrt(area / aspect))};
    if (box.width > 0 && box.width <= whole.width && box.height > 0 && box.height <= whole.height) {
      return random_place(whole, box, random);
    }
  }
  Size box = whole;
  const double aspect = 1.0 * whole.width / whole.height;
  if (aspect < ratio.first) box.height = std::max(round_side(whole.width / ratio.first), 1);
  if (aspect > ratio.second) box.width = std::max(round_side(whole.height * ratio.second), 1);
  return {(whole.width - box.width) / 2, (whole.height - box.height) / 2, box.width, box.height};
}

Size spare_round(Size part, Size whole) {
  if (part.width > whole.width || part.height > whole.height) {
    throw std::invalid_argument("cannot crop " + describe(part) + " from " + describe(whole) +
                                "; resize first");
  }
  return {whole.width - part.width, whole.height - part.height};
}

}  // namespace

OperationPtr crop(int x, int y, int width, int height) {
  return operation(
      [=](Plan& plan) {
        const Size whole = plan.size();
        if (x >= whole.width || y >= whole.height || x + width <= 0 || y + height <= 0) {
          throw std::invalid_argument("the crop lies wholly outside the image, which is " +
                                      describe(whole));
        }
        add_padding(plan, {{-x, -y, x + width - whole.width, y + height - whole.height}});
      },
      gives_size(Size{width, height}));
}

OperationPtr center_crop(int width, int height) {
  return operation(
      [=](Plan& plan) {
        const int wider = std::max(width - plan.size().width, 0);
        const int taller = std::max(height - plan.size().height, 0);
        add_padding(plan, {{wider / 2, taller / 2, (wider + 1) / 2, (taller + 1) / 2}});
        crop_on_grain(plan, {round_side((plan.size().width - width) / 2.0),
                             round_side((plan.size().height - height) / 2.0), width, height});
      },
      gives_size(Size{width, height}));
}

OperationPtr anchored_crop(int width, int height, int across, int down) {
  return operation(
      [=](Plan& plan) {
        const Size spare = spare_round({width, height}, plan.size());
        plan.add(Crop{{round_side(spare.width * across / 2.0),
                       round_side(spare.height * down / 2.0), width, height}});
      },
      gives_size(Size{width, height}));
}

OperationPtr lengthwise_crop(int width, int height, int anchor) {
  return operation(
      [=](Plan& plan) {
        const Size spare = spare_round({width, height}, plan.size());
        const bool is_wide = spare.width >= spare.height;
        plan.add(Crop{{spare.width / 2 * (is_wide ? anchor : 1),
                       spare.height / 2 * (is_wide ? 1 : anchor), width, height}});
      },
      gives_size(Size{width, height}));
}

OperationPtr random_crop(int width, int height, Padding padding, bool pad_if_needed) {
  const Size to{width, height};
  return operation(
      [=, padding = std::move(padding)](Plan& plan, Random& random) {
        add_padding(plan, padding);
        const int wider = std::max(width - plan.size().width, 0);
        const int taller = std::max(height - plan.size().height, 0);
        if (wider > 0 || taller > 0) {
          if (!pad_if_needed) {
            throw std::invalid_argument("cannot crop " + describe(to) + " from " +
                                        describe(plan.size()) + "; resize, or set pad_if_needed");
          }
          add_padding(plan, {{wider, taller, wider, taller}, padding.border, padding.fill});
        }
        crop_on_grain(plan, random_place(plan.size(), to, random));
      },
      gives_size(to));
}

OperationPtr random_resized_crop(int width, int height, Range scale, Range ratio, Filter filter) {
  const Size to{width, height};
  return operation(
      [=](Plan& plan, Random& random) {
        crop_on_grain(plan, random_box(plan.size(), scale, ratio, random));
        plan.add(Resize{to, filter});
      },
      gives_size(to));
}

OperationPtr flip(bool vertically) {
  return operation([=](Plan& plan) { plan.add(Flip{vertically}); });
}

OperationPtr transpose() {
  return operation([](Plan& plan) { plan.add(Transpose{}); },
                   [](Forecast& result) {
                     if (result.size) std::swap(result.size->width, result.size->height);
                   });
}

OperationPtr pad(Padding padding) {
  const auto sides = padding.sides;
  return operation([padding = std::move(padding)](Plan& plan) { add_padding(plan, padding); },
                   [sides](Forecast& result) {
                     if (!result.size) return;
                     result.size->width += sides[0] + sides[2];
                     result.size->height += sides[1] + sides[3];
                     if (result.size->width <= 0 || result.size->height <= 0) result.size.reset();
                   });
}

OperationPtr pad_to_size(int width, int height, int multiple, bool centred, Padding how) {
  const auto padded = [=](Size from) {
    const auto side = [&](int own, int least) {
      return (std::max(own, least) + multiple - 1) / multiple * multiple;
    };
    return Size{side(from.width, width), side(from.height, height)};
  };
  return operation(
      [=, how = std::move(how)](Plan& plan) {
        const Size spare = spare_round(plan.size(), padded(plan.size()));
        const Size before = centred ? Size{spare.width / 2, spare.height / 2} : Size{};
        add_padding(plan, {{before.width, before.height, spare.width - before.width,
                            spare.height - before.height},
                           how.border,
                           how.fill});
      },
      [=](Forecast& result) {
        if (result.size) result.size = padded(*result.size);
      });
}

}  // namespace feedline::ops
