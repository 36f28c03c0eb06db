#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "core/limits.h"
#include "transform/ops/operations.h"

namespace feedline::ops {

// An operation from its two halves: draw(plan) or draw(plan, random), and forecast(result).
// Only the second kind of draw can reach a random number, so that is what makes one random.
template <typename Draw, typename Foresee>
OperationPtr operation(Draw draw, Foresee forecast) {
  class Made final : public Operation {
   public:
    Made(Draw draw, Foresee forecast) : draw_(std::move(draw)), forecast_(std::move(forecast)) {}
    void draw(Plan& plan, [[maybe_unused]] Random& random) const override {
      if constexpr (std::is_invocable_v<Draw, Plan&>) {
        draw_(plan);
      } else {
        draw_(plan, random);
      }
    }
    bool is_random() const override { return !std::is_invocable_v<Draw, Plan&>; }
    void forecast(Forecast& result) const override { forecast_(result); }

   private:
    Draw draw_;
    Foresee forecast_;
  };
  return std::make_shared<Made>(std::move(draw), std::move(forecast));
}

template <typename Draw>
OperationPtr operation(Draw draw) {
  return operation(std::move(draw), [](Forecast&) {});
}

// For an operation whose arguments leave its draws no choice. It still makes them, so that those of
// later operations keep their places.
OperationPtr without_choice(OperationPtr drawing);

inline auto gives_size(std::optional<Size> size) {
  return [size](Forecast& result) { result.size = size; };
}

inline double draw_from(Range range, Random& random) {
  return random.uniform(range.first, range.second);
}

inline double draw_ratio(Range range, Random& random) {
  return std::exp(random.uniform(std::log(range.first), std::log(range.second)));
}

// Rounds halves to even, as Python does, and keeps absurd values from overflowing.
inline int round_side(double value) {
  return static_cast<int>(std::nearbyint(std::clamp(value, -2.0 * kMaxSide, 2.0 * kMaxSide)));
}

// Rounds down, as Python's int() does a size, to one pixel at least.
inline int floor_side(double value) { return std::max(round_side(std::floor(value)), 1); }

// One value for each channel, from as many or from one.
std::vector<double> spread(const PerChannel& values, int channels, const char* what);
// Throws unless the image's type holds the values.
Fill fill_for(const Plan& plan, const PerChannel& values);
void add_padding(Plan& plan, const Padding& padding);
void add_adjustment(Plan& plan, Adjustment kind, double amount);
// Crops to `part`, moved up and left onto the annotations' grain if its size is on that too.
void crop_on_grain(Plan& plan, Rect part);
// The numbers below `count`, in a random order.
std::vector<int> shuffled(int count, Random& random);

}  // namespace feedline::ops
