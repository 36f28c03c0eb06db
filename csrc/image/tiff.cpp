#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "core/error.h"
#include "core/limits.h"
#include "image/bands.h"
#include "image/formats.h"
#include "image/tiff_stack.h"

namespace feedline {
namespace {

class TiffStill final : public Still {
 public:
  explicit TiffStill(ByteSpan bytes)
      : file_(bytes),
        page_(file_),
        stack_(find_stack(file_)),
        info_{"TIFF",
              page_.size,
              Orientation::from_exif(file_.short_field(TIFFTAG_ORIENTATION)),
              {page_.samples * stack_.pages, page_.dtype()}} {
    if (stack_.axis == TiffStack::Axis::kRows) {
      info_.stored = {page_.size.height, stack_.pages};
      info_.bands.count = page_.size.width;
    }
    if (page_.photometric == PHOTOMETRIC_YCBCR && !page_.is_planar &&
        file_.short_field(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
      TIFFSetField(file_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      page_.photometric = PHOTOMETRIC_RGB;
    }
    if (!has_plain_samples()) info_.bands = {};
  }

  StillInfo info() const override { return info_; }

  void decode(Mode mode, std::uint8_t* out, Task& task) override {
    if (mode == Mode::kUnchanged && has_plain_samples()) return read_bands(out, task);
    if (mode == Mode::kUnchanged) mode = Mode::kRgb;
    // The library's conversion is far from a colour-managed one.
    if (page_.photometric == PHOTOMETRIC_CIELAB) {
      throw DecodeError("a TIFF in Lab colour can be read only with mode=\"unchanged\"");
    }
    const Dtype dtype = info_.bands.dtype;
    if (stack_.is_declared || (dtype != Dtype::kUint8 && dtype != Dtype::kUint16) ||
        (is_grey() && page_.samples != (has_alpha() ? 2 : 1))) {
      refuse_to_convert(info_.bands, mode);
    }
    // The library's general reader would blend alpha into the colours, so it is the last resort.
    const std::optional<Layout> layout = plain_layout();
    if (!layout) return convert_pixels(read_as_rgba().data(), Layout::kRgba, area(), mode, out);

    if (mode == Mode::kIndex && page_.bits > 8) refuse_as_mask();
    const int channels = channel_count(*layout);
    const std::size_t pixel_bytes = channels * item_size(dtype);
    const Buffer pixels(area() * pixel_bytes);
    page_.read(file_, channels, {pixels.data(), pixel_bytes, pixel_bytes * page_.size.width}, task);
    if (mode != Mode::kIndex && *layout != Layout::kPalette) {
      scale_to_bytes(pixels, area() * channels);
      restore_levels({pixels.data(), area() * channels}, *layout);
    }
    const Palette palette = *layout == Layout::kPalette ? read_palette() : Palette();
    convert_pixels(pixels.data(), *layout, area(), mode, out, &palette);
    if (mode == Mode::kRgba && *layout == Layout::kPalette && page_.samples == 2 &&
        first_extra_sample() == EXTRASAMPLE_UNASSALPHA) {
      read_palette_alpha(out, task);
    }
  }

 private:
  std::size_t area() const { return std::size_t{1} * page_.size.width * page_.size.height; }

  bool is_grey() const {
    return page_.photometric == PHOTOMETRIC_MINISBLACK ||
           page_.photometric == PHOTOMETRIC_MINISWHITE;
  }

  int first_extra_sample() const {
    std::uint16_t count = 0;
    std::uint16_t* kinds = nullptr;
    TIFFGetField(file_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return count > 0 ? kinds[0] : EXTRASAMPLE_UNASSALPHA;
  }

  bool has_alpha() const {
    return page_.samples > (is_grey() ? 1 : 3) && first_extra_sample() != EXTRASAMPLE_UNSPECIFIED;
  }

  // Whether every pixel has samples of its own. The others can be had only as RGB.
  bool has_plain_samples() const {
    if (page_.photometric == PHOTOMETRIC_LOGL || page_.photometric == PHOTOMETRIC_LOGLUV) {
      return false;
    }
    if (page_.photometric != PHOTOMETRIC_YCBCR) return true;
    std::uint16_t across = 0;
    std::uint16_t down = 0;
    TIFFGetFieldDefaulted(file_.get(), TIFFTAG_YCBCRSUBSAMPLING, &across, &down);
    return across == 1 && down == 1;
  }

  void read_bands(std::uint8_t* out, Task& task) {
    file_.check(!stack_.is_damaged);
    if (file_.long_field(TIFFTAG_IMAGEDEPTH) > 1) {
      throw DecodeError("a TIFF volume, with an ImageDepth, is not supported");
    }
    if (stack_.axis == TiffStack::Axis::kUnknown) {
      throw DecodeError(
          "the TIFF holds an array of shape (" + std::to_string(stack_.pages) + ", " +
          std::to_string(page_.size.height) + ", " + std::to_string(page_.size.width) +
          ") and does not say which axis has the bands; give tifffile a planarconfig or axes");
    }
    const std::size_t item = item_size(info_.bands.dtype);
    const std::size_t pixel = info_.bands.bytes();
    const std::size_t row = pixel * info_.stored.width;
    for (int page = 0; page < stack_.pages; ++page) {
      if (page > 0 && (!next_full_page(file_) || TiffPage(file_) != page_)) {
        throw DecodeError("cannot decode the TIFF: it has " + std::to_string(page) + " of its " +
                          std::to_string(stack_.pages) + " pages");
      }
      const SampleTarget target = stack_.axis == TiffStack::Axis::kRows
                                      ? SampleTarget{out + page * row, item, pixel}
                                      : SampleTarget{out + page * item, pixel, row};
      page_.read(file_, page_.samples, target, task);
    }
  }

  std::optional<Layout> plain_layout() const {
    const int photometric = page_.photometric;
    if (is_grey()) return has_alpha() ? Layout::kGreyAlpha : Layout::kGrey;
    if (photometric == PHOTOMETRIC_RGB && page_.samples >= 3) {
      return has_alpha() ? Layout::kRgba : Layout::kRgb;
    }
    if (photometric == PHOTOMETRIC_PALETTE && page_.bits <= 8) return Layout::kPalette;
    if (photometric == PHOTOMETRIC_SEPARATED && page_.samples >= 4) return Layout::kInks;
    return std::nullopt;
  }

  // In place. Deep samples keep their top 8 bits.
  void scale_to_bytes(const Buffer& samples, std::size_t count) const {
    std::uint8_t* levels = samples.data();
    const int bits = page_.bits;
    if (bits > 8) {
      const auto* deep = samples.as<const std::uint16_t>();
      for (std::size_t i = 0; i < count; ++i) levels[i] = deep[i] >> (bits - 8);
    } else if (bits < 8) {
      std::array<std::uint8_t, 128> scaled{};
      const int most = (1 << bits) - 1;
      for (int level = 0; level <= most; ++level) scaled[level] = level * 255 / most;
      for (std::size_t i = 0; i < count; ++i) levels[i] = scaled[levels[i] & most];
    }
  }

  // Undoes inverted levels and premultiplied alpha.
  void restore_levels(std::span<std::uint8_t> levels, Layout layout) const {
    const bool has_alpha = layout == Layout::kGreyAlpha || layout == Layout::kRgba;
    if (layout == Layout::kInks || page_.photometric == PHOTOMETRIC_MINISWHITE) {
      for (std::size_t i = 0; i < levels.size(); i += has_alpha ? 2 : 1) levels[i] ^= 0xFF;
    }
    if (has_alpha && first_extra_sample() == EXTRASAMPLE_ASSOCALPHA) {
      unpremultiply(levels, channel_count(layout));
    }
  }

  Palette read_palette() const {
    std::array<std::uint16_t*, 3> maps{};
    file_.check(TIFFGetField(file_.get(), TIFFTAG_COLORMAP, &maps[0], &maps[1], &maps[2]) != 0);
    Palette palette;
    for (int i = 0; i < 1 << page_.bits; ++i) {
      for (int c = 0; c < 3; ++c) palette[i][c] = maps[c][i] >> 8;
    }
    return palette;
  }

  void read_palette_alpha(std::uint8_t* rgba, Task& task) const {
    const Buffer pairs(area() * 2);
    page_.read(file_, 2, {pairs.data(), 2, std::size_t{2} * page_.size.width}, task);
    scale_to_bytes(pairs, area() * 2);
    for (std::size_t i = 0; i < area(); ++i) rgba[4 * i + 3] = pairs.data()[2 * i + 1];
  }

  Buffer read_as_rgba() const {
    std::array<char, 1024> reason{};
    TIFFRGBAImage reader{};
    if (TIFFRGBAImageBegin(&reader, file_.get(), 1, reason.data()) == 0) {
      throw DecodeError(std::string("cannot decode the TIFF: ") + reason.data());
    }
    const Handle<TIFFRGBAImage, TIFFRGBAImageEnd> ends(&reader);
    reader.req_orientation = reader.orientation;  // rows as stored
    const auto [width, height] = page_.size;
    Buffer rgba(std::size_t{4} * width * height);
    file_.check(TIFFRGBAImageGet(&reader, rgba.as<std::uint32_t>(), width, height) != 0);
    return rgba;
  }

  TiffFile file_;
  TiffPage page_;
  TiffStack stack_;
  StillInfo info_;
};

}  // namespace

std::unique_ptr<Still> open_tiff(ByteSpan bytes) { return std::make_unique<TiffStill>(bytes); }

}  // namespace feedline
