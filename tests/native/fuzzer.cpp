#include <cstdlib>

#include "fuzz_targets.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (!feedline::fuzz::FUZZ_TARGET({data, size})) std::abort();
  return 0;
}
