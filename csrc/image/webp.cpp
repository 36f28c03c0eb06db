#include <webp/decode.h>
#include <webp/demux.h>

#include "core/error.h"
#include "core/handle.h"
#include "image/exif.h"
#include "image/formats.h"
#include "image/layout.h"

namespace feedline {
namespace {

[[noreturn]] void throw_damaged() {
  throw DecodeError("cannot decode the WebP: the file is truncated or damaged");
}

class WebpStill final : public Still {
 public:
  explicit WebpStill(ByteSpan bytes)
      : data_{bytes.data(), bytes.size()}, chunks_(WebPDemux(&data_)) {
    if (chunks_ == nullptr) throw_damaged();
    WebPBitstreamFeatures features{};
    if (WebPGetFeatures(data_.bytes, data_.size, &features) != VP8_STATUS_OK) throw_damaged();
    const auto exif = exif_orientation(chunk("EXIF"));
    info_ = {"WEBP",
             {static_cast<int>(WebPDemuxGetI(chunks_.get(), WEBP_FF_CANVAS_WIDTH)),
              static_cast<int>(WebPDemuxGetI(chunks_.get(), WEBP_FF_CANVAS_HEIGHT))},
             exif.value_or(xmp_orientation(chunk("XMP ")).value_or(Orientation{})),
             {features.has_alpha != 0 ? 4 : 3}};
  }

  StillInfo info() const override { return info_; }

  void decode(Mode mode, std::uint8_t* out, Task& /*task*/) override {
    if (mode == Mode::kUnchanged) mode = info_.bands.count == 4 ? Mode::kRgba : Mode::kRgb;
    const std::size_t area = std::size_t{1} * info_.stored.width * info_.stored.height;
    const bool animated =
        (WebPDemuxGetI(chunks_.get(), WEBP_FF_FORMAT_FLAGS) & ANIMATION_FLAG) != 0;
    if (mode == Mode::kRgb && !animated) {
      if (WebPDecodeRGBInto(data_.bytes, data_.size, out, area * 3, info_.stored.width * 3) !=
          out) {
        throw_damaged();
      }
      return;
    }
    const Handle<WebPAnimDecoder, WebPAnimDecoderDelete> frames(
        WebPAnimDecoderNew(&data_, nullptr));
    std::uint8_t* canvas = nullptr;
    int timestamp = 0;
    if (frames == nullptr || WebPAnimDecoderGetNext(frames.get(), &canvas, &timestamp) == 0) {
      throw_damaged();
    }
    convert_pixels(canvas, Layout::kRgba, area, mode, out);
  }

 private:
  ByteSpan chunk(const char* name) const {
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(chunks_.get(), name, 1, &found) == 0) return {};
    const ByteSpan bytes(found.chunk.bytes, found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return bytes;
  }

  WebPData data_;
  Handle<WebPDemuxer, WebPDemuxDelete> chunks_;
  StillInfo info_;
};

}  // namespace

std::unique_ptr<Still> open_webp(ByteSpan bytes) { return std::make_unique<WebpStill>(bytes); }

}  // namespace feedline
