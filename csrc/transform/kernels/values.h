#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "transform/kernels/resample.h"

// Samples of any type, worked on as doubles. A step is counted in samples.
namespace feedline {

void load_values(const std::uint8_t* from, Dtype dtype, std::size_t step, std::span<double> values);
// An integer is rounded, and kept within its type.
void store_values(std::span<const double> values, Dtype dtype, std::uint8_t* to, std::size_t step);
void copy_items(const std::uint8_t* from, std::size_t from_step, std::uint8_t* to,
                std::size_t to_step, std::size_t count, std::size_t item_bytes);
void fill_items(double value, Dtype dtype, std::uint8_t* to, std::size_t count);

// 1 for a float.
double largest_level(Dtype dtype);
// Whether `value` is within the type's range.
bool holds(Dtype dtype, double value);
// NumPy's.
std::string type_name(Dtype dtype);

// A NaN spreads only to the pixels that give it some weight.
void resample_values(const Resampling& work);

}  // namespace feedline
