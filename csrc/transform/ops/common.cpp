#include "transform/ops/common.h"

#include <numeric>
#include <sstream>

#include "transform/kernels/values.h"

namespace feedline::ops {

OperationPtr without_choice(OperationPtr drawing) {
  class Settled final : public Operation {
   public:
    explicit Settled(OperationPtr drawing) : drawing_(std::move(drawing)) {}
    void draw(Plan& plan, Random& random) const override { drawing_->draw(plan, random); }
    bool is_random() const override { return false; }
    void forecast(Forecast& result) const override { drawing_->forecast(result); }

   private:
    OperationPtr drawing_;
  };
  return std::make_shared<Settled>(std::move(drawing));
}

std::vector<double> spread(const PerChannel& values, int channels, const char* what) {
  if (values.size() == 1) return std::vector(channels, values[0]);
  if (std::ssize(values) == channels) return values;
  throw std::invalid_argument(std::string(what) + " has " + std::to_string(values.size()) +
                              " values, but the image has " + std::to_string(channels) +
                              (channels == 1 ? " channel" : " channels"));
}

Fill fill_for(const Plan& plan, const PerChannel& values) {
  const Dtype dtype = plan.bands().dtype;
  Fill fill = spread(values, plan.channels(), "fill");
  for (double& value : fill) {
    if (!holds(dtype, value)) {
      std::ostringstream message;
      message << "a fill of " << value << " does not fit the image's " << type_name(dtype);
      throw std::invalid_argument(message.str());
    }
    if (!is_float(dtype)) value = std::trunc(value);
  }
  return fill;
}

void add_padding(Plan& plan, const Padding& padding) {
  const auto [left, top, right, bottom] = padding.sides;
  const auto cut = [](int side) { return std::max(-side, 0); };
  const auto added = [](int side) { return std::max(side, 0); };
  const Rect kept{cut(left), cut(top), plan.size().width - cut(left) - cut(right),
                  plan.size().height - cut(top) - cut(bottom)};
  if (kept.width <= 0 || kept.height <= 0) {
    throw std::invalid_argument("negative padding leaves nothing of " + describe(plan.size()));
  }
  plan.add(Crop{kept});
  const Rect to{added(left), added(top), kept.width + added(left) + added(right),
                kept.height + added(top) + added(bottom)};
  if (to.size() == plan.size()) return;
  if (plan.format().shifts_zero() && padding.border == Border::kConstant) {
    throw std::invalid_argument("the image needs padding, so pad or crop it before Normalize");
  }
  plan.add(Pad{to, padding.border, fill_for(plan, padding.fill)});
}

void crop_on_grain(Plan& plan, Rect part) {
  const int grain = plan.annotations().grain;
  if (part.width % grain == 0) part.x -= part.x % grain;
  if (part.height % grain == 0) part.y -= part.y % grain;
  plan.add(Crop{part});
}

std::vector<int> shuffled(int count, Random& random) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int i = count - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

}  // namespace feedline::ops
