#include "transform/chain.h"

#include "core/limits.h"

namespace feedline {

void Chain::enclose(OperationPtr first, OperationPtr last) {
  operations_.insert(operations_.begin(), std::move(first));
  operations_.push_back(std::move(last));
}

Plan Chain::draw(Plan plan, Random& random) const {
  for (const OperationPtr& operation : operations_) operation->draw(plan, random);
  check_picture_size(plan.size().width, plan.size().height);
  plan.narrow();
  return plan;
}

std::optional<Size> Chain::known_size(Size input) const {
  Forecast result{.size = input};
  for (const OperationPtr& operation : operations_) operation->forecast(result);
  return result.size;
}

Output Chain::output(std::optional<int> channels, std::optional<Size> input) const {
  Forecast result{.size = input, .channels = channels};
  for (const OperationPtr& operation : operations_) operation->forecast(result);
  Output output{.channel_axis = result.format.channels_last ? -1 : -3};
  if (result.size && result.channels)
    output.known = result.format.spec(*result.size, *result.channels);
  return output;
}

}  // namespace feedline
