// libpng reads the header. The pixels of a regular file go through libdeflate and our own filters,
// and libpng decides about any other: interlaced, damaged, with surplus data, or huge.

#include "image/formats.h"
#include "image/png/convert.h"
#include "image/png/inflate.h"
#include "image/png/library.h"
#include "image/png/unfilter.h"

namespace feedline::png {
namespace {

// The part of `region` that is inside the image, and never empty, widened to start at a whole byte.
Rect window_for(Rect region, Size size) {
  const int left = std::clamp(region.x, 0, size.width - 1) / 8 * 8;
  const int top = std::clamp(region.y, 0, size.height - 1);
  const int right = std::clamp(region.x + region.width, left + 1, size.width);
  const int bottom = std::clamp(region.y + region.height, top + 1, size.height);
  return {left, top, right - left, bottom - top};
}

class PngStill final : public Still {
 public:
  explicit PngStill(ByteSpan bytes)
      : library_(bytes), info_{"PNG", header_.size, library_.orientation(), header_.bands()} {}

  StillInfo info() const override { return info_; }

  void decode(Mode mode, std::uint8_t* out, Task& task) override {
    const Rect whole{0, 0, header_.size.width, header_.size.height};
    convert(header_, read(mode, whole, task), whole, mode, out, task);
  }

  DecodedRegion decode_region(Mode mode, Rect region, int /*shrink*/, Task& task) override {
    const Rect window = window_for(region, header_.size);
    const Bands bands = info_.bands_in(mode);
    Rows rows = read(mode, window, task);
    Pixels pixels{.size = {window.width, window.height},
                  .channels = bands.count,
                  .x = {.origin = static_cast<double>(window.x)},
                  .y = {.origin = static_cast<double>(window.y)},
                  .dtype = bands.dtype};
    if (is_stored_as(header_, mode)) {
      pixels.data = rows.row(window.y) + header_.bytes_of(window.x);
      pixels.stride = rows.stride();
      return {pixels, std::move(rows).release()};
    }
    pixels.stride = static_cast<std::ptrdiff_t>(window.width * bands.bytes());
    Buffer storage(pixels.stride * window.height);
    convert(header_, rows, window, mode, storage.data(), task);
    pixels.data = storage.data();
    return {pixels, std::move(storage)};
  }

 private:
  // Checks the whole file, and unfilters at least `window`.
  Rows read(Mode mode, Rect window, Task& task) {
    if (mode == Mode::kIndex && (header_.depth > 8 || info_.bands.count > 2)) refuse_as_mask();
    Rows rows(header_.bytes_of(header_.size.width), header_.size.height);
    if (header_.is_interlaced ||
        !try_inflating(library_.pixel_chunks(), rows, header_.size.height)) {
      library_.read(rows, task);
      return rows;
    }
    task.check_cancelled();
    // None and Sub need nothing of the rows above.
    int top = window.y;
    while (top > 0 && rows.filter(top) > RowFilter::kSub) --top;
    unfilter({rows, top, window.y + window.height,
              static_cast<std::ptrdiff_t>(header_.bytes_of(window.x + window.width)),
              static_cast<int>(header_.bytes_of(1))});
    return rows;
  }

  Library library_;
  const Header& header_ = library_.header();
  StillInfo info_;
};

}  // namespace
}  // namespace feedline::png

namespace feedline {

std::unique_ptr<Still> open_png(ByteSpan bytes) { return std::make_unique<png::PngStill>(bytes); }

}  // namespace feedline
