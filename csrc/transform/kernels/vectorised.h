#pragma once

// Marks plain loops for the compiler to vectorise, with a copy for AVX2 and BMI2 chosen at load
// time. The loader does that before a sanitizer is ready.
#if defined(__x86_64__) && !defined(FEEDLINE_SANITIZED) && !defined(__clang__)
#define FEEDLINE_VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define FEEDLINE_VECTORISED
#endif
