#pragma once

// Include this before Highway, so that every kernel is built for the same instruction sets.
// The kernels use at most 256 bits and need a fixed width, which rules out AVX-512 and SVE.
#define HWY_DISABLED_TARGETS \
  (((HWY_AVX2 - 1) & ~0LL) | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
