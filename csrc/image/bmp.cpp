#include <cstdlib>
#include <cstring>
#include <vector>

#include "av/still_frame.h"
#include "core/bytes.h"
#include "core/error.h"
#include "core/limits.h"
#include "image/formats.h"
#include "image/layout.h"

namespace feedline {
namespace {

constexpr const char* kFailure = "cannot decode the BMP";
constexpr std::uint32_t kOldestHeader = 12;

class BmpStill final : public Still {
 public:
  explicit BmpStill(ByteSpan bytes) : bytes_(bytes), header_size_(field(14)) {
    if (header_size_ < kOldestHeader || header_size_ > 124 || bytes.size() < 14 + header_size_) {
      throw DecodeError(std::string(kFailure) + ": its header is truncated or damaged");
    }
    const auto side = [&](std::size_t old_offset, std::size_t offset) {
      if (header_size_ == kOldestHeader)
        return static_cast<int>(little_endian(bytes, old_offset, 2));
      return std::abs(std::max(static_cast<int>(field(offset)), -INT32_MAX));
    };
    size_ = {side(18, 18), side(20, 22)};
  }

  StillInfo info() const override { return {"BMP", size_, {}, {band_count()}}; }

  void check_encoded_size(std::int64_t bytes) const override {
    check_packet_size(bytes, "the BMP file");
  }

  void decode(Mode mode, std::uint8_t* out, Task& /*task*/) override {
    check_complete();
    if (mode == Mode::kUnchanged)
      mode = band_count() == 1 ? Mode::kIndex : band_count() == 3 ? Mode::kRgb : Mode::kRgba;
    const av::Frame frame = av::decode_still(AV_CODEC_ID_BMP, bytes_, kFailure, size_);
    if (Size{frame->width, frame->height} != size_) av::check(AVERROR_INVALIDDATA, kFailure);

    const Palette palette = frame->format == AV_PIX_FMT_PAL8 ? palette_of(*frame) : Palette();
    const std::size_t width = size_.width;
    std::vector<std::uint8_t> rgba(width * 4, 255);
    for (int y = 0; y < size_.height; ++y, out += width * channel_count(mode)) {
      const std::uint8_t* row = frame->data[0] + std::ptrdiff_t{y} * frame->linesize[0];
      if (frame->format == AV_PIX_FMT_PAL8 || frame->format == AV_PIX_FMT_GRAY8) {
        const Layout layout = frame->format == AV_PIX_FMT_PAL8 ? Layout::kPalette : Layout::kGrey;
        convert_pixels(row, layout, width, mode, out, &palette);
      } else {
        unpack(row, *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame->format)), rgba.data());
        convert_pixels(rgba.data(), Layout::kRgba, width, mode, out);
      }
    }
  }

 private:
  std::uint32_t field(std::size_t offset) const { return little_endian(bytes_, offset, 4); }
  std::uint32_t compression() const { return header_size_ >= 40 ? field(30) : 0; }
  std::uint64_t bits() const {
    return little_endian(bytes_, header_size_ == kOldestHeader ? 24 : 28, 2);
  }

  int band_count() const {
    if (bits() <= 8) return 1;
    const bool has_alpha_mask = compression() != 0 && header_size_ >= 56 && field(66) != 0;
    return bits() == 32 && has_alpha_mask ? 4 : 3;
  }

  // FFmpeg makes the best of a cut file.
  void check_complete() const {
    const bool run_lengths = compression() == 1 || compression() == 2;
    const std::uint64_t stored = (size_.width * bits() + 31) / 32 * 4 * size_.height;
    if (field(10) + (run_lengths ? field(34) : stored) > bytes_.size()) {
      throw DecodeError(std::string(kFailure) + ": the file is truncated");
    }
  }

  static Palette palette_of(const AVFrame& frame) {
    Palette palette;
    for (std::size_t i = 0; i < palette.size(); ++i) {
      const std::uint8_t* bgra = frame.data[1] + i * 4;
      palette[i] = {bgra[2], bgra[1], bgra[0], 255};
    }
    return palette;
  }

  // The fourth byte of a pixel is alpha only where bit masks say so.
  void unpack(const std::uint8_t* row, const AVPixFmtDescriptor& format, std::uint8_t* rgba) const {
    const bool has_alpha = format.nb_components == 4 && compression() != 0;
    const std::size_t width = size_.width;
    for (int c = 0; c < (has_alpha ? 4 : 3); ++c) {
      const AVComponentDescriptor part = format.comp[c];
      if (part.depth == 8) {
        for (std::size_t x = 0; x < width; ++x) rgba[x * 4 + c] = row[x * part.step + part.offset];
        continue;
      }
      const int most = (1 << part.depth) - 1;
      for (std::size_t x = 0; x < width; ++x) {
        const int pixel = row[x * 2] | row[x * 2 + 1] << 8;
        rgba[x * 4 + c] = (pixel >> (part.offset * 8 + part.shift) & most) * 255 / most;
      }
    }
  }

  ByteSpan bytes_;
  std::uint32_t header_size_;
  Size size_;
};

}  // namespace

std::unique_ptr<Still> open_bmp(ByteSpan bytes) { return std::make_unique<BmpStill>(bytes); }

}  // namespace feedline
