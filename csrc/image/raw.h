#pragma once

#include <memory>

#include "image/still.h"

namespace feedline {

struct RawShape {
  Size size;
  Bands bands;
  bool by_columns = false;  // as pycocotools gives its masks; only with one band
};

// Pixels that are decoded already, as (H, W, C) samples.
std::unique_ptr<Still> open_raw(ByteSpan bytes, RawShape shape);

}  // namespace feedline
