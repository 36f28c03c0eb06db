#pragma once

#include <cstddef>
#include <cstdint>

#include "core/array_spec.h"
#include "core/buffer.h"
#include "transform/geometry.h"

namespace feedline {

// How samples lie along one axis of a picture: sample i covers
// [origin + i * step, origin + (i + 1) * step) in the picture's full-size pixels.
// A cropped decode has an origin; a reduced decode or a chroma plane has a step.
struct Grid {
  double origin = 0;
  double step = 1;
  bool operator==(const Grid&) const = default;
};

// What each pixel of an image is made of.
struct Bands {
  int count = 3;
  Dtype dtype = Dtype::kUint8;
  bool operator==(const Bands&) const = default;

  std::size_t bytes() const { return count * item_size(dtype); }
  // The vector kernels are for these. Any others take the plain, general way.
  bool are_ordinary() const { return dtype == Dtype::kUint8 && count <= 4; }
};

// Somebody else's samples, with interleaved channels. `stride` is in bytes. No slack is needed.
struct Pixels {
  const std::uint8_t* data = nullptr;
  std::ptrdiff_t stride = 0;
  Size size;
  int channels = 1;
  Grid x;
  Grid y;
  Dtype dtype = Dtype::kUint8;

  Bands bands() const { return {channels, dtype}; }
};

// The image that transforms work on, one plane a channel. Rows are 32-byte aligned, and vector code
// may read and write each one up to its stride, which is in bytes.
class Planes {
 public:
  Planes() = default;
  Planes(Size size, int channels, Dtype dtype = Dtype::kUint8)
      : size_(size),
        channels_(channels),
        dtype_(dtype),
        stride_(static_cast<std::ptrdiff_t>(size.width * item_size(dtype) + 31) / 32 * 32),
        storage_(static_cast<std::size_t>(stride_) * size.height * channels) {}

  Size size() const { return size_; }
  int width() const { return size_.width; }
  int height() const { return size_.height; }
  int channels() const { return channels_; }
  Dtype dtype() const { return dtype_; }
  std::ptrdiff_t stride() const { return stride_; }

  std::uint8_t* row(int channel, int y) const {
    return storage_.data() + (static_cast<std::ptrdiff_t>(channel) * size_.height + y) * stride_;
  }
  Pixels plane(int channel) const { return {row(channel, 0), stride_, size_, 1, {}, {}, dtype_}; }

 private:
  Size size_;
  int channels_ = 0;
  Dtype dtype_ = Dtype::kUint8;
  std::ptrdiff_t stride_ = 0;
  Buffer storage_;
};

}  // namespace feedline
