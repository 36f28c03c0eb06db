#pragma once

#include <cstdint>

#include "transform/pixels.h"
#include "transform/tensor_format.h"

namespace feedline {

// Both write format.spec(planes.size(), planes.channels()).bytes() bytes, and none beyond.
// For ordinary bands, to uint8 or a float of at most 32 bits.
void write_tensor(const Planes& planes, const TensorFormat& format, std::uint8_t* out);
// For any bands and any type.
void write_tensor_reference(const Planes& planes, const TensorFormat& format, std::uint8_t* out);

// The instruction set that the kernels use on this processor.
const char* simd_target();

}  // namespace feedline
