#pragma once

#include <optional>
#include <vector>

#include "av/ffmpeg.h"
#include "transform/kernels/yuv.h"
#include "transform/plan.h"

namespace feedline::av {

// A frame as planes, each with its own grid. They may point into the frame it was made from.
struct Picture {
  Size size;
  std::vector<Pixels> planes;
  std::optional<YuvMatrix> matrix;  // if they are Y, U and V
  std::vector<Buffer> storage;
  std::vector<Planes> reduced;  // from more bits

  Bands bands() const { return planes.size() == 1 ? planes.front().bands() : Bands{3}; }
};

// From any pixel format, for RGB.
Picture colour_picture(const AVFrame& frame);
// A grey frame's values, as uint8 or uint16.
Picture stored_picture(const AVFrame& frame);

// Runs `plan`, which was drawn for frames of `size`, on a picture of any size.
void write_picture(const Picture& picture, Size size, const Plan& plan, std::uint8_t* out);

}  // namespace feedline::av
