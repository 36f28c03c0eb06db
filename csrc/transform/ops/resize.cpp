#include "transform/ops/common.h"

namespace feedline::ops {
namespace {

void resize_to(Plan& plan, Size to, Filter filter) {
  if (std::max(to.width, to.height) > kMaxSide) check_picture_size(to.width, to.height);
  plan.add(Resize{to, filter});
}

// Resizes to rule(size).
template <typename Rule>
OperationPtr resize_by(Rule rule, Filter filter) {
  return operation([=](Plan& plan) { resize_to(plan, rule(plan.size()), filter); },
                   [=](Forecast& result) {
                     if (result.size) result.size = rule(*result.size);
                   });
}

Size with_sides(Size from, double shorter, double longer) {
  const Size upright{floor_side(shorter), floor_side(longer)};
  return from.width <= from.height ? upright : Size{upright.height, upright.width};
}

Size with_shorter_side(Size from, double shorter, std::optional<int> max_size) {
  const double longer =
      std::floor(shorter * std::max(from.width, from.height) / std::min(from.width, from.height));
  if (max_size && longer > *max_size)
    return with_sides(from, *max_size * shorter / longer, *max_size);
  return with_sides(from, shorter, longer);
}

Size rounded(double width, double height) {
  return {std::max(round_side(width), 1), std::max(round_side(height), 1)};
}

}  // namespace

OperationPtr resize(int width, int height, Filter filter) {
  const Size to{width, height};
  return operation([=](Plan& plan) { resize_to(plan, to, filter); }, gives_size(to));
}

OperationPtr resize_shorter_side(int size, std::optional<int> max_size, Filter filter) {
  return resize_by([=](Size from) { return with_shorter_side(from, size, max_size); }, filter);
}

OperationPtr resize_longer_side(int size, Filter filter) {
  return resize_by(
      [=](Size from) {
        const auto [shorter, longer] = std::minmax(from.width, from.height);
        return with_sides(from, 1.0 * size * shorter / longer, size);
      },
      filter);
}

OperationPtr resize_keeping_ratio(int width, int height, double longest, Filter filter) {
  return resize_by(
      [=](Size from) {
        const auto [least, most] =
            std::minmax({1.0 * from.width / width, 1.0 * from.height / height});
        const double ratio = most * longest + least * (1 - longest);
        return rounded(from.width / ratio, from.height / ratio);
      },
      filter);
}

OperationPtr resize_to_fit(int width, int height, bool may_enlarge, Filter filter) {
  return resize_by(
      [=](Size from) {
        const double scale = std::min(1.0 * width / from.width, 1.0 * height / from.height);
        return scale > 1 && !may_enlarge ? from : rounded(from.width * scale, from.height * scale);
      },
      filter);
}

OperationPtr resize_to_budget(double min_pixels, double max_pixels, int multiple, Filter filter) {
  return resize_by(
      [=](Size from) {
        const double width = from.width;
        const double height = from.height;
        const auto of_steps = [&](double across, double down) {
          return rounded(std::max(across, 1.0) * multiple, std::max(down, 1.0) * multiple);
        };
        const double across = std::nearbyint(width / multiple);
        const double down = std::nearbyint(height / multiple);
        const double pixels = across * down * multiple * multiple;
        if (pixels > max_pixels) {
          const double shrink = std::sqrt(width * height / max_pixels);
          return of_steps(std::floor(width / shrink / multiple),
                          std::floor(height / shrink / multiple));
        }
        if (pixels >= min_pixels) return of_steps(across, down);
        const double growth = std::sqrt(min_pixels / (width * height));
        return of_steps(std::ceil(width * growth / multiple),
                        std::ceil(height * growth / multiple));
      },
      filter);
}

OperationPtr scale_jitter(int width, int height, Range scale, Filter filter) {
  const auto draw = [=](Plan& plan, Random& random) {
    const Size from = plan.size();
    // In floats, as torchvision's: the last bit decides whether a side loses a pixel.
    const auto fit =
        static_cast<float>(std::min(1.0 * height / from.height, 1.0 * width / from.width));
    const float ratio = fit * static_cast<float>(draw_from(scale, random));
    resize_to(plan,
              {floor_side(static_cast<float>(from.width) * ratio),
               floor_side(static_cast<float>(from.height) * ratio)},
              filter);
  };
  return operation(draw, gives_size(std::nullopt));
}

OperationPtr random_shortest_size(std::vector<int> sizes, std::optional<int> max_size,
                                  Filter filter) {
  return operation(
      [=, sizes = std::move(sizes)](Plan& plan, Random& random) {
        const Size from = plan.size();
        double ratio =
            1.0 * sizes[random.below(std::ssize(sizes))] / std::min(from.width, from.height);
        if (max_size) ratio = std::min(ratio, 1.0 * *max_size / std::max(from.width, from.height));
        resize_to(plan, {floor_side(from.width * ratio), floor_side(from.height * ratio)}, filter);
      },
      gives_size(std::nullopt));
}

OperationPtr random_resize(int least, int limit, Filter filter) {
  return operation(
      [=](Plan& plan, Random& random) {
        const auto shorter = static_cast<double>(least + random.below(limit - least));
        resize_to(plan, with_shorter_side(plan.size(), shorter, {}), filter);
      },
      gives_size(std::nullopt));
}

}  // namespace feedline::ops
