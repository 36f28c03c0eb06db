#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/random.h"
#include "core/request.h"
#include "transform/plan.h"

namespace feedline {

// What is known of a chain's result before any file is read.
struct Forecast {
  std::optional<Size> size;
  std::optional<int> channels;
  TensorFormat format;
};

// One transform. Immutable, and shared by threads.
class Operation {
 public:
  virtual ~Operation() = default;
  // Makes the random choices and adds the work to the plan. It touches no pixel.
  virtual void draw(Plan& plan, Random& random) const = 0;
  // Whether two draws may differ.
  virtual bool is_random() const = 0;
  // Overridden by whatever changes the size, the channels or the format.
  virtual void forecast(Forecast& /*result*/) const {}
};

using OperationPtr = std::shared_ptr<const Operation>;

// A compiled `Compose`. The empty chain only turns the picture upright.
class Chain {
 public:
  Chain() = default;
  explicit Chain(std::vector<OperationPtr> operations) : operations_(std::move(operations)) {}

  void enclose(OperationPtr first, OperationPtr last);

  Plan draw(Plan plan, Random& random) const;
  // The size that it gives any image of size `input`, if no draw changes that.
  std::optional<Size> known_size(Size input) const;
  // One image's array: where its channels are, and its shape if that is the same for every input,
  // or for every one of size `input`.
  Output output(std::optional<int> channels, std::optional<Size> input = std::nullopt) const;

 private:
  std::vector<OperationPtr> operations_;
};

}  // namespace feedline
