#include "image/jpeg/jpeg.h"

#include <algorithm>
#include <array>
#include <string>

#include "core/error.h"
#include "image/jpeg/decompressor.h"
#include "image/jpeg/hook.h"
#include "image/layout.h"

namespace feedline::jpeg {
namespace {

// The library swaps in a plainer upsampler for very narrow crops.
constexpr int kMinCropWidth = 8;
constexpr int kRowsAtOnce = 16;

int divide_up(int value, int divisor) { return (value + divisor - 1) / divisor; }

// From four channels: inks, or else RGBA.
void convert_row(const std::uint8_t* in, bool inks, std::size_t width, Mode mode,
                 std::uint8_t* out) {
  if (mode == Mode::kUnchanged) {  // the file has 255 for no ink, and Pillow's CMYK has 0
    std::transform(in, in + width * 4, out, [](std::uint8_t ink) { return 255 - ink; });
  } else {
    convert_pixels(in, inks ? Layout::kInks : Layout::kRgba, width, mode, out);
  }
}

class JpegStill final : public Still {
 public:
  JpegStill(ByteSpan bytes, Entropy entropy) : bytes_(bytes), entropy_(entropy), library_(bytes) {
    if (library_->jpeg_color_space == JCS_UNKNOWN) {
      throw DecodeError("a JPEG with " + std::to_string(library_->num_components) +
                        " components has no known colours");
    }
    if (library_->data_precision != 8) {
      throw DecodeError(std::to_string(library_->data_precision) + "-bit JPEG is not supported");
    }
    info_ = {"JPEG",
             {static_cast<int>(library_->image_width), static_cast<int>(library_->image_height)},
             library_.orientation(),
             {library_->num_components}};
  }

  StillInfo info() const override { return info_; }

  int shrink_within(int allowed) const override {
    // Given a crop and a scale with such sampling, libjpeg-turbo 2 leaves half of each row unset.
    if (library_.is_lossless() || library_->max_h_samp_factor > 2 ||
        library_->max_v_samp_factor > 2)
      return 1;
    int shrink = 1;
    while (shrink < 8 && shrink * 2 <= allowed) shrink *= 2;
    return shrink;
  }

  void decode(Mode mode, std::uint8_t* out, Task& task) override {
    const Rect window = start(mode, {0, 0, info_.stored.width, info_.stored.height}, 1, task);
    try {
      read(mode, window, 1, out, static_cast<std::ptrdiff_t>(window.width) * channels(mode), task);
    } catch (const Irregular&) {
      JpegStill(bytes_, Entropy::kLibrary).decode(mode, out, task);
    }
  }

  DecodedRegion decode_region(Mode mode, Rect region, int shrink, Task& task) override {
    shrink = shrink_within(shrink);
    const Rect window = start(mode, region, shrink, task);
    // Aligned rows would make the library store past the cache, and they are read again at once.
    const std::ptrdiff_t stride = divide_up(window.width * channels(mode), 16) * 16;
    DecodedRegion result;
    result.storage = Buffer(static_cast<std::size_t>(stride) * window.height + 1);
    std::uint8_t* data = result.storage.data() + 1;
    try {
      read(mode, window, shrink, data, stride, task);
    } catch (const Irregular&) {
      return JpegStill(bytes_, Entropy::kLibrary).decode_region(mode, region, shrink, task);
    }
    const auto step = static_cast<double>(shrink);
    result.pixels = {data,
                     stride,
                     {window.width, window.height},
                     channels(mode),
                     {window.x * step, step},
                     {window.y * step, step}};
    return result;
  }

 private:
  int channels(Mode mode) const { return info_.bands_in(mode).count; }

  J_COLOR_SPACE output_space(Mode mode) const {
    if (library_->num_components == 4) return JCS_CMYK;
    if (channels(mode) == 3) return JCS_RGB;
    if (mode == Mode::kRgba || library_->num_components == 3) return JCS_EXT_RGBA;
    return JCS_GRAYSCALE;
  }

  // The scaled pixels to ask for, so that those of `region` equal a whole decode's.
  Rect window_for(Rect region, int shrink) const {
    const auto width = static_cast<int>(library_->output_width);
    const auto height = static_cast<int>(library_->output_height);
    if (library_.is_lossless()) return {0, 0, width, height};
    // Chroma is interpolated, but not across the crop's left and right edges.
    const int margin = library_->max_h_samp_factor > 1 ? 1 : 0;
    int left = std::clamp(region.x / shrink - margin, 0, width - 1);
    int right = divide_up(region.x + region.width, shrink) + margin;
    right = std::min(std::max(right, left + kMinCropWidth), width);
    left = std::max(std::min(left, right - kMinCropWidth), 0);
    const int top = std::clamp(region.y / shrink, 0, height - 1);
    const int bottom = std::clamp(divide_up(region.y + region.height, shrink), top + 1, height);
    return {left, top, right - left, bottom - top};
  }

  // Returns the scaled pixels that the library will give.
  Rect start(Mode mode, Rect region, int shrink, Task& task) {
    library_.watch(task);
    library_->out_color_space = output_space(mode);
    library_->scale_num = 1;
    library_->scale_denom = shrink;
    library_.guard([&] { jpeg_start_decompress(library_.get()); });
    const Rect window = window_for(region, shrink);
    auto x = static_cast<JDIMENSION>(window.x);
    auto width = static_cast<JDIMENSION>(window.width);
    if (width < library_->output_width) {
      library_.guard([&] { jpeg_crop_scanline(library_.get(), &x, &width); });
    }
    return {static_cast<int>(x), window.y, static_cast<int>(width), window.height};
  }

  void read(Mode mode, Rect window, int shrink, std::uint8_t* out, std::ptrdiff_t stride,
            Task& task) {
    std::optional<EntropyHook> hook;
    if (entropy_ != Entropy::kLibrary && EntropyHook::suits(library_)) {
      hook.emplace(library_, bytes_, window, shrink, entropy_ == Entropy::kOwnWithCheckpoints,
                   task);
    }
    const bool inks = library_->out_color_space == JCS_CMYK;
    const bool converts = inks || library_->output_components != channels(mode);
    const std::ptrdiff_t scratch_stride = static_cast<std::ptrdiff_t>(window.width) * 4;
    const Buffer scratch(scratch_stride * (converts ? kRowsAtOnce : 1));
    library_.guard([&] {
      if (window.y > 0) jpeg_skip_scanlines(library_.get(), window.y);
      for (int y = 0; y < window.height;) {
        std::array<JSAMPROW, kRowsAtOnce> rows{};
        const int wanted = std::min(kRowsAtOnce, window.height - y);
        for (int i = 0; i < wanted; ++i) {
          rows[i] = converts ? scratch.data() + i * scratch_stride : out + (y + i) * stride;
        }
        const auto count =
            static_cast<int>(jpeg_read_scanlines(library_.get(), rows.data(), wanted));
        for (int i = 0; i < count; ++i, ++y) {
          if (converts) convert_row(rows[i], inks, window.width, mode, out + y * stride);
        }
      }
      if (!hook && !library_.has_many_scans()) check_rest(scratch.data());
    });
    if (hook) hook->finish();
  }

  // Walks what lies below the crop, so that whether a file is refused never depends on the crop.
  void check_rest(JSAMPROW scratch) {
    const JDIMENSION left = library_->output_height - library_->output_scanline;
    // Skipping the last row too would skip the stream unread.
    if (left > 1) jpeg_skip_scanlines(library_.get(), left - 1);
    if (left > 0) jpeg_read_scanlines(library_.get(), &scratch, 1);
    jpeg_finish_decompress(library_.get());
  }

  ByteSpan bytes_;
  Entropy entropy_;
  Decompressor library_;
  StillInfo info_;
};

}  // namespace

#define FEEDLINE_QUOTE(text) #text
#define FEEDLINE_EXPAND_AND_QUOTE(macro) FEEDLINE_QUOTE(macro)
const char* library_version() { return FEEDLINE_EXPAND_AND_QUOTE(LIBJPEG_TURBO_VERSION); }

std::unique_ptr<Still> open(ByteSpan bytes, Entropy entropy) {
  return std::make_unique<JpegStill>(bytes, entropy);
}

}  // namespace feedline::jpeg
