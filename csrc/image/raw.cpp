#include "image/raw.h"

#include <cstring>
#include <stdexcept>

#include "image/layout.h"
#include "transform/view.h"

namespace feedline {
namespace {

class RawStill final : public Still {
 public:
  RawStill(ByteSpan bytes, RawShape shape) : bytes_(bytes), shape_(shape) {}

  StillInfo info() const override { return {"RAW", shape_.size, {}, shape_.bands}; }

  void decode(Mode mode, std::uint8_t* out, Task& /*task*/) override {
    if (mode != Mode::kUnchanged && !shape_.bands.are_ordinary()) {
      throw std::invalid_argument("only uint8 pixels in 1 to 4 channels can be converted");
    }
    const Pixels pixels = rows();
    const std::size_t width = pixels.size.width;
    const std::size_t out_stride = width * info().bands_in(mode).bytes();
    for (std::ptrdiff_t y = 0; y < pixels.size.height; ++y, out += out_stride) {
      const std::uint8_t* row = pixels.data + y * pixels.stride;
      if (mode == Mode::kUnchanged) {
        std::memcpy(out, row, out_stride);
      } else {
        convert_pixels(row, static_cast<Layout>(pixels.channels - 1), width, mode, out);
      }
    }
  }

  DecodedRegion decode_region(Mode mode, Rect region, int shrink, Task& task) override {
    if (shape_.bands != info().bands_in(mode))
      return Still::decode_region(mode, region, shrink, task);
    return {rows(), {}};
  }

 private:
  Pixels rows() {
    const Orientation order{.transpose = shape_.by_columns};
    const Size size = order.upright(shape_.size);
    const auto stride = static_cast<std::ptrdiff_t>(size.width * shape_.bands.bytes());
    const Pixels given{bytes_.data(), stride, size, shape_.bands.count, {}, {}, shape_.bands.dtype};
    if (!shape_.by_columns) return given;
    transposed_ = Planes(shape_.size, 1, given.dtype);
    render(View::whole(size, order), given, transposed_);
    return transposed_.plane(0);
  }

  ByteSpan bytes_;
  RawShape shape_;
  Planes transposed_;
};

}  // namespace

std::unique_ptr<Still> open_raw(ByteSpan bytes, RawShape shape) {
  const ArraySpec spec{shape.bands.dtype, {shape.size.height, shape.size.width, shape.bands.count}};
  if (shape.bands.count < 1 || (shape.by_columns && shape.bands.count > 1) ||
      spec.bytes() != bytes.size()) {
    throw std::invalid_argument("the pixels do not have the shape that was given for them");
  }
  return std::make_unique<RawStill>(bytes, shape);
}

}  // namespace feedline
