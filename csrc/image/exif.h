#pragma once

#include "core/buffer.h"
#include "transform/geometry.h"

#include <optional>

namespace feedline {

// `exif` is a TIFF structure, with or without a leading "Exif\0\0". Damaged metadata is no error.
std::optional<Orientation> exif_orientation(ByteSpan exif);

// Pillow falls back on XMP's tiff:Orientation when EXIF has none.
std::optional<Orientation> xmp_orientation(ByteSpan xmp);

}  // namespace feedline
