#pragma once

#include <doctest/doctest.h>

#include <string>

#include "core/random.h"
#include "transform/kernels/targets.h"

#include <hwy/targets.h>

namespace feedline {

// Calls `check` many times under each instruction set that this processor has.
template <typename Check>
void for_each_target(const Check& check) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    hwy::GetChosenTarget().Update(target);
    INFO(std::string(hwy::TargetName(target)));
    Random random(1);
    for (int round = 0; round < 400; ++round) check(random);
  }
  hwy::SetSupportedTargetsForTest(0);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

}  // namespace feedline
