#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/limits.h"
#include "image/bands.h"
#include "image/boxes.h"
#include "image/formats.h"
#include "image/heif_decoder.h"

namespace feedline {
namespace {

// Whether no HEVC stream in the file has chroma. libheif cannot tell before version 1.17.
bool is_grey(ByteSpan file) {
  constexpr std::size_t kVersionAndFlags = 4;
  constexpr std::size_t kChromaFormatAt = 16;
  const ByteSpan meta = find_box(file, "meta");
  if (meta.size() < kVersionAndFlags) return false;
  ByteSpan properties = find_box(find_box(meta.subspan(kVersionAndFlags), "iprp"), "ipco");
  bool has_stream = false;
  for (ByteSpan stream; !(stream = take_box(properties, "hvcC")).empty(); has_stream = true) {
    if ((big_endian(stream, kChromaFormatAt, 1) & 3) != 0) return false;
  }
  return has_stream;
}

heif_chroma interleaved(Bands bands) {
  const bool has_alpha = bands.count == 4;
  if (bands.dtype == Dtype::kUint8) {
    return has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
  }
  return has_alpha ? heif_chroma_interleaved_RRGGBBAA_LE : heif_chroma_interleaved_RRGGBB_LE;
}

// The library applies the format's own crop, rotation and mirror, which EXIF only repeats.
class HeifStill final : public Still {
 public:
  explicit HeifStill(ByteSpan bytes) : context_(allocated(heif_context_alloc())) {
    heif_context_set_max_decoding_threads(context_.get(), 0);
    check_heif(heif_context_read_from_memory_without_copy(context_.get(), bytes.data(),
                                                          bytes.size(), nullptr));
    heif_image_handle* primary = nullptr;
    check_heif(heif_context_get_primary_image_handle(context_.get(), &primary));
    handle_.reset(primary);
    const int bits = heif_image_handle_get_luma_bits_per_pixel(primary);
    if (bits < 8 || bits > 16) throw DecodeError("the HEIF is damaged, or is not coded as HEVC");
    const bool has_alpha = heif_image_handle_has_alpha_channel(primary) != 0;
    info_ = {"HEIF",
             {heif_image_handle_get_width(primary), heif_image_handle_get_height(primary)},
             {},
             {(is_grey(bytes) ? 1 : 3) + (has_alpha ? 1 : 0), integer_dtype(bits)}};
  }

  StillInfo info() const override { return info_; }

  void decode(Mode mode, std::uint8_t* out, Task& task) override {
    const Bands stored = info_.bands;
    if (mode == Mode::kIndex && (stored.count > 2 || stored.dtype != Dtype::kUint8)) {
      refuse_as_mask();
    }
    if (mode == Mode::kIndex) mode = Mode::kGrey;
    limit_uncropped_size();
    const bool has_alpha = stored.count % 2 == 0;
    const Bands colours{has_alpha ? 4 : 3, mode == Mode::kUnchanged ? stored.dtype : Dtype::kUint8};
    const HeifImage image = decode_heif(*handle_, interleaved(colours), task);

    constexpr heif_channel kAll = heif_channel_interleaved;
    const Size size{heif_image_get_width(image.get(), kAll),
                    heif_image_get_height(image.get(), kAll)};
    const std::size_t width = size.width;
    int stride = 0;
    std::uint8_t* row = heif_image_get_plane(image.get(), kAll, &stride);
    if (size != info_.stored || std::cmp_less(stride, width * colours.bytes())) {
      throw DecodeError("the HEIF's image does not have the size or the depth that it declares");
    }
    const bool is_premultiplied =
        has_alpha && heif_image_handle_is_premultiplied_alpha(handle_.get()) != 0;
    const std::size_t row_bytes = width * info_.bands_in(mode).bytes();
    for (int y = 0; y < size.height; ++y, row += stride, out += row_bytes) {
      if (mode == Mode::kUnchanged) {
        take_bands(row, colours.count, width, stored, out);
        continue;
      }
      if (is_premultiplied) unpremultiply({row, width * 4}, 4);
      convert_pixels(row, layout_of(colours.count), width, mode, out);
    }
  }

 private:
  // A crop can hide a far larger image, and a grid states its size once more.
  void limit_uncropped_size() const {
    const int width = heif_image_handle_get_ispe_width(handle_.get());
    const int height = heif_image_handle_get_ispe_height(handle_.get());
    check_picture_size(width, height);
    const double side = std::min<double>(std::sqrt(limits().max_pixels.load()), kMaxSide);
    heif_context_set_maximum_image_size_limit(
        context_.get(), std::max({width, height, static_cast<int>(side)}) + 1);
  }

  Handle<heif_context, heif_context_free> context_;
  Handle<const heif_image_handle, heif_image_handle_release> handle_;
  StillInfo info_;
};

}  // namespace

std::unique_ptr<Still> open_heif(ByteSpan bytes) {
  prepare_heif();
  return std::make_unique<HeifStill>(bytes);
}

}  // namespace feedline
