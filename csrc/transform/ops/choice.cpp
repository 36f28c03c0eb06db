#include <numeric>

#include "transform/ops/common.h"

namespace feedline::ops {
namespace {

void draw_all(const Operations& operations, Plan& plan, Random& random) {
  for (const OperationPtr& each : operations) each->draw(plan, random);
}

// What is known whichever of `options` is taken.
void forecast_any(const std::vector<Operations>& options, Forecast& result) {
  const Forecast before = result;
  for (const Operations& option : options) {
    Forecast after = before;
    for (const OperationPtr& each : option) each->forecast(after);
    if (&option == &options.front()) result = after;
    if (after.size != result.size) result.size.reset();
    if (after.channels != result.channels) result.channels.reset();
  }
}

std::size_t draw_weighted(const std::vector<double>& weights, Random& random) {
  double rest = random.uniform(0, std::accumulate(weights.begin(), weights.end(), 0.0));
  std::size_t chosen = 0;
  for (std::size_t i = 0; i < weights.size() && rest >= 0; ++i) {
    if (weights[i] > 0) chosen = i;
    rest -= weights[i];
  }
  return chosen;
}

}  // namespace

OperationPtr random_apply(const Operations& operations, double probability) {
  return operation(
      [=](Plan& plan, Random& random) {
        if (random.chance(probability)) draw_all(operations, plan, random);
      },
      [options = std::vector<Operations>{{}, operations}](Forecast& result) {
        forecast_any(options, result);
      });
}

OperationPtr random_choice(const std::vector<Operations>& options,
                           const std::vector<double>& weights, int count) {
  return operation(
      [=](Plan& plan, Random& random) {
        std::vector<double> left = weights;
        for (int i = 0; i < count; ++i) {
          const std::size_t chosen = draw_weighted(left, random);
          left[chosen] = 0;
          draw_all(options[chosen], plan, random);
        }
      },
      [=](Forecast& result) {
        for (int i = 0; i < count; ++i) forecast_any(options, result);
      });
}

}  // namespace feedline::ops
