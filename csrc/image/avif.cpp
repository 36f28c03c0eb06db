#include <avif/avif.h>
#include <dlfcn.h>

#include <array>
#include <string>

#include "core/error.h"
#include "core/handle.h"
#include "image/bands.h"
#include "image/exif.h"
#include "image/formats.h"

namespace feedline {
namespace {

void check(avifResult result) {
  if (result == AVIF_RESULT_OK) return;
  throw DecodeError(std::string("cannot decode the AVIF: ") + avifResultToString(result));
}

// The format's own rotation and mirror; it tells readers to ignore the EXIF tag.
Orientation own_orientation(const avifImage& image) {
  constexpr std::array kExifByQuarterTurns{1, 8, 3, 6};
  const bool turned = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0;
  Orientation result =
      Orientation::from_exif(kExifByQuarterTurns[turned ? image.irot.angle % 4 : 0]);
  if ((image.transformFlags & AVIF_TRANSFORM_IMIR) != 0) {
    const auto [left_to_right] = image.imir;  // its one field has changed name
    bool& flip = left_to_right != 0 ? result.flip_x : result.flip_y;
    flip = !flip;
  }
  return result;
}

void close_library(void* library) { dlclose(library); }

// dav1d's symbols have no versions. Beside an FFmpeg that brings another dav1d, libavif would call
// that one with structures of the wrong size, so it is given another decoder.
avifCodecChoice safe_codec() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(avifDecoderCreate), &library);
  const Handle<void, close_library> avif(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD));
  const void* own = avif ? dlsym(avif.get(), "dav1d_open") : nullptr;
  if (own == nullptr || own == dlsym(RTLD_DEFAULT, "dav1d_open")) return AVIF_CODEC_CHOICE_AUTO;
  const bool has_aom = avifCodecName(AVIF_CODEC_CHOICE_AOM, AVIF_CODEC_FLAG_CAN_DECODE) != nullptr;
  return has_aom ? AVIF_CODEC_CHOICE_AOM : AVIF_CODEC_CHOICE_LIBGAV1;
}

using Decoder = Handle<avifDecoder, avifDecoderDestroy>;

enum class Metadata : std::uint8_t { kNone, kXmp, kExif };

Decoder make_decoder(ByteSpan bytes, Metadata wanted) {
  static const avifCodecChoice codec = safe_codec();
  Decoder decoder(allocated(avifDecoderCreate()));
  decoder->codecChoice = codec;
  decoder->maxThreads = 1;
  decoder->strictFlags = AVIF_STRICT_DISABLED;
  decoder->ignoreXMP = wanted == Metadata::kXmp ? AVIF_FALSE : AVIF_TRUE;
  decoder->ignoreExif = wanted == Metadata::kExif ? AVIF_FALSE : AVIF_TRUE;
  check(avifDecoderSetIOMemory(decoder.get(), bytes.data(), bytes.size()));
  return decoder;
}

// Damaged metadata is no error.
Decoder parse(ByteSpan bytes) {
  Decoder decoder = make_decoder(bytes, Metadata::kXmp);
  if (avifDecoderParse(decoder.get()) == AVIF_RESULT_OK) return decoder;
  decoder = make_decoder(bytes, Metadata::kNone);
  check(avifDecoderParse(decoder.get()));
  return decoder;
}

// Pillow turns to XMP only if the image is not turned otherwise, and EXIF has no such tag.
Orientation orientation_of(const avifImage& image, ByteSpan bytes) {
  const Orientation own = own_orientation(image);
  const auto from_xmp = xmp_orientation({image.xmp.data, image.xmp.size});
  if (own != Orientation{} || from_xmp.value_or(own) == own) return own;
  const Decoder decoder = make_decoder(bytes, Metadata::kExif);
  const bool has_tag = avifDecoderParse(decoder.get()) == AVIF_RESULT_OK &&
                       exif_orientation({decoder->image->exif.data, decoder->image->exif.size});
  return has_tag ? own : from_xmp.value_or(own);
}

class AvifStill final : public Still {
 public:
  explicit AvifStill(ByteSpan bytes) : decoder_(parse(bytes)) {
    info_ = {"AVIF", size(), orientation_of(*decoder_->image, bytes), bands()};
  }

  StillInfo info() const override { return info_; }

  void decode(Mode mode, std::uint8_t* out, Task& /*task*/) override {
    if (mode == Mode::kIndex && info_.bands.dtype != Dtype::kUint8) refuse_as_mask();
    check(avifDecoderNextImage(decoder_.get()));
    const bool is_stored = mode == Mode::kUnchanged || mode == Mode::kIndex;
    if (size() != info_.stored || (is_stored && bands() != info_.bands)) {
      throw DecodeError("the AVIF's image does not have the size or the depth that it declares");
    }
    const std::size_t area = std::size_t{1} * info_.stored.width * info_.stored.height;
    const Bands rgba{4, is_stored ? info_.bands.dtype : Dtype::kUint8};
    const Buffer pixels(area * rgba.bytes());
    avifRGBImage rgb;
    avifRGBImageSetDefaults(&rgb, decoder_->image);
    rgb.depth = is_stored ? decoder_->image->depth : 8;
    rgb.format = AVIF_RGB_FORMAT_RGBA;
    rgb.pixels = pixels.data();
    rgb.rowBytes = rgb.width * rgba.bytes();
    check(avifImageYUVToRGB(decoder_->image, &rgb));
    if (mode == Mode::kUnchanged) return take_bands(pixels.data(), 4, area, info_.bands, out);
    if (mode == Mode::kIndex && info_.bands.count <= 2) mode = Mode::kGrey;
    convert_pixels(pixels.data(), Layout::kRgba, area, mode, out);
  }

 private:
  Size size() const {
    return {static_cast<int>(decoder_->image->width), static_cast<int>(decoder_->image->height)};
  }

  Bands bands() const {
    const int colours = decoder_->image->yuvFormat == AVIF_PIXEL_FORMAT_YUV400 ? 1 : 3;
    return {colours + (decoder_->alphaPresent != 0 ? 1 : 0),
            integer_dtype(static_cast<int>(decoder_->image->depth))};
  }

  Decoder decoder_;
  StillInfo info_;
};

}  // namespace

std::unique_ptr<Still> open_avif(ByteSpan bytes) { return std::make_unique<AvifStill>(bytes); }

}  // namespace feedline
