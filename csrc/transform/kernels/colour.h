#pragma once

#include <cstdint>
#include <span>

#include "transform/pixels.h"

namespace feedline {

constexpr std::uint8_t grey_level(int red, int green, int blue) {
  return static_cast<std::uint8_t>((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16);
}

// These round as Pillow does, and leave a fourth, alpha channel as it is.
void adjust_brightness(Planes& planes, float factor);
void adjust_contrast(Planes& planes, float factor);
void adjust_saturation(Planes& planes, float factor);
void adjust_sharpness(Planes& planes, float factor);
// `turn` is a fraction of the colour wheel.
void adjust_hue(Planes& planes, double turn);
void solarize(Planes& planes, double threshold);
// Adds `amount` to the levels below 128.
void brighten_shadows(Planes& planes, int amount);
void posterize(Planes& planes, int bits);
void autocontrast(Planes& planes);
void equalize(Planes& planes);
void to_grey(Planes& planes, int channels);
// Channel i becomes what channel order[i] was.
void select_channels(Planes& planes, std::span<const int> order);

}  // namespace feedline
