#include "transform/ops/common.h"

namespace feedline::ops {
namespace {

bool has_centre_in(const Box& box, Rect part) {
  const double x = 0.5 * (box.corners[0] + box.corners[2]);
  const double y = 0.5 * (box.corners[1] + box.corners[3]);
  return part.x < x && x < part.x + part.width && part.y < y && y < part.y + part.height;
}

// Intersection over union, of a box whose centre is in `part`.
double overlap(const Box& box, Rect part) {
  const auto shared = [&](int axis, int begin, int size) {
    return std::min<double>(box.corners[axis + 2], begin + size) -
           std::max<double>(box.corners[axis], begin);
  };
  const double both = shared(0, part.x, part.width) * shared(1, part.y, part.height);
  return both / (box.width() * box.height() + 1.0 * part.width * part.height - both);
}

std::optional<Rect> try_crop(Plan& plan, const std::vector<Box>& boxes, Range scale, Range ratio,
                             double least_overlap, Random& random) {
  const Size whole = plan.size();
  const int width = round_side(std::floor(whole.width * draw_from(scale, random)));
  const int height = round_side(std::floor(whole.height * draw_from(scale, random)));
  const double aspect = 1.0 * width / height;
  if (width == 0 || height == 0 || aspect < ratio.first || aspect > ratio.second) return {};
  const auto left = static_cast<int>((whole.width - width) * random.uniform());
  const Rect part{left, static_cast<int>((whole.height - height) * random.uniform()), width,
                  height};
  const bool suits = std::ranges::any_of(boxes, [&](const Box& box) {
    return has_centre_in(box, part) && overlap(box, part) >= least_overlap;
  });
  return suits ? std::optional(part) : std::nullopt;
}

}  // namespace

OperationPtr zoom_out(Range sides, PerChannel fill) {
  return operation(
      [=, fill = std::move(fill)](Plan& plan, Random& random) {
        const Size from = plan.size();
        const double growth = draw_from(sides, random);
        const int wider = floor_side(from.width * growth) - from.width;
        const int taller = floor_side(from.height * growth) - from.height;
        const auto left = static_cast<int>(wider * random.uniform());
        const auto top = static_cast<int>(taller * random.uniform());
        add_padding(plan, {{left, top, wider - left, taller - top}, Border::kConstant, fill});
      },
      gives_size(std::nullopt));
}

OperationPtr random_iou_crop(Range scale, Range ratio, std::vector<double> overlaps, int trials) {
  // torchvision tries for ever if no crop suits and none of the overlaps means "do not crop".
  constexpr int kRounds = 100;
  return operation(
      [=, overlaps = std::move(overlaps)](Plan& plan, Random& random) {
        auto& boxes = plan.annotations().boxes;
        if (!boxes)
          throw std::invalid_argument("RandomIoUCrop needs boxes: give them in an Annotated");
        for (int round = 0; round < kRounds && !boxes->empty(); ++round) {
          const double least = overlaps[random.below(std::ssize(overlaps))];
          if (least >= 1) return;
          for (int trial = 0; trial < trials; ++trial) {
            const auto part = try_crop(plan, *boxes, scale, ratio, least, random);
            if (!part) continue;
            for (Box& box : *boxes) {
              if (!has_centre_in(box, *part)) box.corners = {};
            }
            return crop_on_grain(plan, *part);
          }
        }
      },
      gives_size(std::nullopt));
}

OperationPtr clamp_boxes() {
  return operation([](Plan& plan) {
    if (auto& boxes = plan.annotations().boxes) {
      for (Box& box : *boxes) box.cut_to(plan.size());
    }
  });
}

OperationPtr mask_fill(double value) {
  return operation([=](Plan& plan) { plan.annotations().mask_fill = value; });
}

OperationPtr drop_small_boxes(double min_size, double min_area) {
  return operation([=](Plan& plan) {
    auto& boxes = plan.annotations().boxes;
    if (!boxes) return;
    for (Box& box : *boxes) box.cut_to(plan.size());
    std::erase_if(*boxes, [&](const Box& box) {
      return !(box.width() >= min_size && box.height() >= min_size &&
               box.width() * box.height() >= min_area);
    });
  });
}

}  // namespace feedline::ops
