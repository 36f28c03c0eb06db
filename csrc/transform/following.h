#pragma once

#include <optional>
#include <span>

#include "transform/plan.h"

namespace feedline {

// Whether an image of size `small` is one of size `large` made a whole number of times smaller,
// with any remainder left out. Returns that number, or else 1.
int whole_ratio(Size large, Size small);

// Adds to `plan`, at its own scale, the `moves` that an image of size `leader` made. What they pad
// gets `fill`, or without one, the leader's.
void follow(std::span<const Move> moves, Size leader, std::optional<double> fill, Plan& plan);

}  // namespace feedline
