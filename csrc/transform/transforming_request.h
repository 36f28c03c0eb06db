#pragma once

#include <memory>

#include "core/request.h"
#include "transform/chain.h"

namespace feedline {

// A request whose images or frames go through chains of transforms.
class TransformingRequest : public Request {
 public:
  // The same, with `first` before each chain and `last` after it.
  virtual std::unique_ptr<Request> between(const OperationPtr& first,
                                           const OperationPtr& last) const = 0;
};

// A copy of each chain, with `first` before it and `last` after it.
inline std::vector<Chain> chains_between(std::vector<Chain> chains, const OperationPtr& first,
                                         const OperationPtr& last) {
  for (Chain& chain : chains) chain.enclose(first, last);
  return chains;
}

}  // namespace feedline
