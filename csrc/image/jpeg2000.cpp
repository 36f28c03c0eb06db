#include <openjpeg.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/bytes.h"
#include "core/error.h"
#include "core/handle.h"
#include "core/limits.h"
#include "image/bands.h"
#include "image/formats.h"
#include "image/jpeg2000_header.h"

namespace feedline {
namespace {

constexpr int ceil_div(std::int64_t value, std::int64_t divisor) {
  return static_cast<int>((value + divisor - 1) / divisor);
}

// OpenJPEG on bytes in memory, with the header read. It prints nothing and uses no threads.
class Decoder {
 public:
  Decoder(ByteSpan file, bool is_boxed, bool keeps_indices, int halvings = 0)
      : input_(file),
        stream_(allocated(opj_stream_create(kStreamBuffer, OPJ_TRUE))),
        codec_(allocated(opj_create_decompress(is_boxed ? OPJ_CODEC_JP2 : OPJ_CODEC_J2K))) {
    opj_stream_set_user_data(stream_.get(), &input_, nullptr);
    opj_stream_set_user_data_length(stream_.get(), file.size());
    opj_stream_set_read_function(stream_.get(), read);
    opj_stream_set_skip_function(stream_.get(), skip);
    opj_stream_set_seek_function(stream_.get(), seek);
    opj_set_error_handler(codec_.get(), on_error, &problem_);
    opj_dparameters_t parameters;
    opj_set_default_decoder_parameters(&parameters);
    parameters.cp_reduce = halvings;
    if (keeps_indices) parameters.flags |= OPJ_DPARAMETERS_IGNORE_PCLR_CMAP_CDEF_FLAG;
    check(opj_setup_decoder(codec_.get(), &parameters));
    opj_decoder_set_strict_mode(codec_.get(), OPJ_TRUE);
    opj_codec_set_threads(codec_.get(), 0);
    opj_image_t* image = nullptr;
    const OPJ_BOOL status = opj_read_header(stream_.get(), codec_.get(), &image);
    image_.reset(image);
    check(status);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // `area` is in full-size pixels.
  const opj_image_t& decode(const std::optional<Rect>& area = std::nullopt) {
    if (area) {
      check(opj_set_decode_area(codec_.get(), image_.get(), area->x, area->y, area->x + area->width,
                                area->y + area->height));
    }
    check(opj_decode(codec_.get(), stream_.get(), image_.get()));
    check(opj_end_decompress(codec_.get(), stream_.get()));
    for (const opj_image_comp_t& component : std::span(image_->comps, image_->numcomps)) {
      check(static_cast<OPJ_BOOL>(component.data != nullptr && component.w > 0 && component.h > 0 &&
                                  component.prec >= 1 && component.prec <= 32));
    }
    return *image_;
  }

 private:
  static constexpr std::size_t kStreamBuffer = 32 << 10;
  using Problem = std::array<char, 200>;

  static ByteCursor& cursor(void* input) { return *static_cast<ByteCursor*>(input); }

  static OPJ_SIZE_T read(void* into, OPJ_SIZE_T count, void* input) {
    const std::size_t got = cursor(input).read(into, count);
    return got > 0 ? got : static_cast<OPJ_SIZE_T>(-1);
  }

  static OPJ_BOOL seek(OPJ_OFF_T position, void* input) {
    cursor(input).seek(position);
    return static_cast<OPJ_BOOL>(position >= 0 && position <= std::ssize(cursor(input).bytes()));
  }

  static OPJ_OFF_T skip(OPJ_OFF_T count, void* input) {
    return seek(static_cast<OPJ_OFF_T>(cursor(input).position()) + count, input) != 0 ? count : -1;
  }

  static void on_error(const char* message, void* into) {
    Problem& problem = *static_cast<Problem*>(into);
    const std::string_view text = message;
    if (problem[0] == '\0')
      text.substr(0, text.find('\n')).copy(problem.data(), problem.size() - 1);
  }

  void check(OPJ_BOOL succeeded) const {
    if (succeeded != 0 && problem_[0] == '\0') return;
    throw DecodeError(std::string("cannot decode the JPEG 2000: the file is truncated or damaged") +
                      (problem_[0] != '\0' ? std::string(" (") + problem_.data() + ")" : ""));
  }

  ByteCursor input_;
  Problem problem_{};
  Handle<opj_stream_t, opj_stream_destroy> stream_;
  Handle<opj_codec_t, opj_destroy_codec> codec_;
  Handle<opj_image_t, opj_image_destroy> image_;
};

// Gives the decoded image's pixels a row at a time, with the components interleaved.
class Rows {
 public:
  Rows(const opj_image_t& image, int count, Size size)
      : image_(image), width_(size.width), count_(count), row_(width_ * count) {}

  // A subsampled component's samples are repeated.
  std::span<std::int32_t> read(int y) {
    for (std::size_t c = 0; c < count_; ++c) {
      const opj_image_comp_t& part = image_.comps[c];
      const std::int32_t* in = part.data + index(image_.y0, y, part.dy, part.h) * part.w;
      if (part.dx == 1 && part.w >= width_) {
        for (std::size_t x = 0; x < width_; ++x) row_[x * count_ + c] = in[x];
      } else {
        for (std::size_t x = 0; x < width_; ++x) {
          row_[x * count_ + c] = in[index(image_.x0, x, part.dx, part.w)];
        }
      }
    }
    return row_;
  }

 private:
  static std::size_t index(std::size_t origin, std::size_t pixel, std::size_t step,
                           std::size_t samples) {
    const std::size_t first = (origin + step - 1) / step;
    return std::min(std::max((origin + pixel) / step, first) - first, samples - 1);
  }

  const opj_image_t& image_;
  std::size_t width_;
  std::size_t count_;
  std::vector<std::int32_t> row_;
};

// Pillow's 8-bit levels, except that deep grey keeps its top bits, as in the other formats.
void scale_to_bytes(std::span<std::int32_t> row, const opj_image_t& image, int count) {
  for (int c = 0; c < count; ++c) {
    const int bits = static_cast<int>(image.comps[c].prec);
    std::int64_t offset = image.comps[c].sgnd != 0 ? std::int64_t{1} << (bits - 1) : 0;
    if (bits == 8 && offset == 0) continue;
    if (bits > 8 && count > 1) offset += std::int64_t{1} << (bits - 9);
    for (std::size_t i = c; i < row.size(); i += count) {
      const std::int64_t level = (row[i] + offset) * 256 >> bits;
      row[i] = static_cast<std::int32_t>(std::clamp<std::int64_t>(level, 0, 255));
    }
  }
}

// Full-range BT.601. Pillow works in 64ths, and rounds the sum down.
void ycc_to_rgb(std::span<std::int32_t> row, int count, int bits) {
  const std::int64_t most = (std::int64_t{1} << bits) - 1;
  const double middle = std::ldexp(1, bits - 1);
  const auto term = [&](std::int32_t chroma, double weight) {
    return static_cast<std::int64_t>(std::trunc((chroma - middle) * weight * 64 + 0.5));
  };
  for (std::size_t i = 0; i < row.size(); i += count) {
    const std::int64_t luma = row[i];
    const std::array<std::int64_t, 3> offsets{
        term(row[i + 2], 1.402), term(row[i + 1], -0.34414) + term(row[i + 2], -0.71414),
        term(row[i + 1], 1.772)};
    for (int c = 0; c < 3; ++c) {
      row[i + c] =
          static_cast<std::int32_t>(std::clamp<std::int64_t>(luma + (offsets[c] >> 6), 0, most));
    }
  }
}

// A bare codestream names no colour space, but nobody subsamples green and blue.
bool is_ycc(const opj_image_t& image) {
  if (image.numcomps < 3) return false;
  if (image.color_space == OPJ_CLRSPC_SYCC) return true;
  const auto coarseness = [&](int c) { return image.comps[c].dx * image.comps[c].dy; };
  return image.color_space <= OPJ_CLRSPC_UNSPECIFIED && image.numcomps <= 4 && coarseness(0) == 1 &&
         coarseness(1) > 1;
}

void store(std::span<const std::int32_t> row, std::size_t item, std::uint8_t* out) {
  if (item == 1) std::ranges::copy(row, out);
  if (item == 2) std::ranges::copy(row, reinterpret_cast<std::uint16_t*>(out));
  if (item == 4) std::ranges::copy(row, reinterpret_cast<std::int32_t*>(out));
}

class Jpeg2000Still final : public Still {
 public:
  explicit Jpeg2000Still(ByteSpan bytes) : bytes_(bytes), header_(bytes) {}

  StillInfo info() const override { return {"JPEG2000", header_.size, {}, header_.bands}; }

  void decode(Mode mode, std::uint8_t* out, Task& task) override {
    check_memory();
    const bool keeps_indices =
        header_.has_palette && (mode == Mode::kUnchanged || mode == Mode::kIndex);
    Decoder decoder(bytes_, header_.is_boxed, keeps_indices);
    write(decoder.decode(), header_.size, mode, out, task);
  }

  // Wavelets alias more than a scaled DCT, and their rounding adds up with each halving. One, with
  // four times the target size left, stays as near to a full decode as a reduced JPEG does.
  int shrink_within(int allowed) const override {
    return allowed >= 4 && decodes_in_part() && header_.bands.dtype == Dtype::kUint8 ? 2 : 1;
  }

  DecodedRegion decode_region(Mode mode, Rect region, int shrink, Task& task) override {
    if (!decodes_in_part()) return Still::decode_region(mode, region, shrink, task);
    check_memory();
    try {
      return decode_part(mode, region, shrink, task);
    } catch (const DecodeError&) {
      // The file, or one tile, may have no smaller resolution.
      if (shrink == 1) throw;
      return decode_part(mode, region, 1, task);
    }
  }

 private:
  // Only the code-blocks under a region are read, so the file must be seen to be whole.
  bool decodes_in_part() const {
    return header_.has_end_mark && !header_.has_palette && !header_.is_subsampled &&
           !header_.has_offset;
  }

  DecodedRegion decode_part(Mode mode, Rect region, int shrink, Task& task) const {
    const auto span = [&](int begin, int length, int side) {
      const int first = std::clamp(begin, 0, side - 1) / shrink * shrink;
      return std::pair(first, std::clamp(begin + length + shrink, first + 1, side) - first);
    };
    const auto [left, width] = span(region.x, region.width, header_.size.width);
    const auto [top, height] = span(region.y, region.height, header_.size.height);
    Decoder decoder(bytes_, header_.is_boxed, false, std::countr_zero<unsigned>(shrink));
    const opj_image_t& image = decoder.decode(Rect{left, top, width, height});
    const Size size{ceil_div(width, shrink), ceil_div(height, shrink)};
    const Bands bands = info().bands_in(mode);
    const auto stride = static_cast<std::ptrdiff_t>(size.width * bands.bytes());
    Buffer storage(stride * size.height);
    write(image, size, mode, storage.data(), task);
    // A wavelet's low band is centred on the first pixel of each group, not on the group.
    const auto grid = [&](int first) { return Grid{first - (shrink - 1) / 2.0, 1.0 * shrink}; };
    const Pixels pixels{storage.data(), stride,    size,       bands.count,
                        grid(left),     grid(top), bands.dtype};
    return {pixels, std::move(storage)};
  }

  // The library holds 32 bits for each sample, and a record for each component of each tile.
  void check_memory() const {
    constexpr std::int64_t kRecordWords = 300;
    const std::int64_t area = std::int64_t{header_.size.width} * header_.size.height;
    const std::int64_t words = area + header_.tiles * kRecordWords;
    check_band_count(header_.bands.count);
    check_output_size(ArraySpec{Dtype::kInt32, {words, header_.bands.count}}.bytes());
  }

  Layout colour_layout(const opj_image_t& image, Mode mode) const {
    const int count = static_cast<int>(image.numcomps);
    const OPJ_COLOR_SPACE space = image.color_space;
    if (count == 1) return Layout::kGrey;
    if (count == 2 && (image.comps[1].alpha != 0 || !header_.is_boxed)) return Layout::kGreyAlpha;
    if (count >= 4 && space == OPJ_CLRSPC_CMYK) return Layout::kInks;
    const bool is_colour = space == OPJ_CLRSPC_SRGB || space == OPJ_CLRSPC_SYCC;
    if (count > 4 && is_colour) return image.comps[3].alpha != 0 ? Layout::kRgba : Layout::kRgb;
    // GDAL labels bands as grey unless it is told their colours, but 8-bit ones nearly always are.
    const bool may_be_colour = space <= OPJ_CLRSPC_UNSPECIFIED ||
                               (space == OPJ_CLRSPC_GRAY && header_.bands.dtype == Dtype::kUint8);
    if ((count == 3 || count == 4) && (is_colour || may_be_colour)) return layout_of(count);
    refuse_to_convert(header_.bands, mode);
  }

  void write(const opj_image_t& image, Size size, Mode mode, std::uint8_t* out, Task& task) const {
    const Bands bands = info().bands_in(mode);
    if (mode == Mode::kIndex && header_.bands.dtype != Dtype::kUint8) refuse_as_mask();
    const bool is_unchanged = mode == Mode::kUnchanged;
    if (is_unchanged && std::cmp_not_equal(image.numcomps, bands.count)) {
      throw DecodeError("the JPEG 2000 does not have the components that it declares");
    }
    const Layout layout = is_unchanged ? Layout::kGrey : colour_layout(image, mode);
    const int count = is_unchanged ? bands.count : channel_count(layout);
    Rows rows(image, count, size);
    std::vector<std::uint8_t> levels(std::size_t{1} * size.width * count);
    for (int y = 0; y < size.height; ++y, out += size.width * bands.bytes()) {
      task.check_cancelled();
      const std::span<std::int32_t> row = rows.read(y);
      if (!is_unchanged && mode != Mode::kIndex) scale_to_bytes(row, image, count);
      if (count >= 3 && is_ycc(image) && is_unsigned(bands.dtype)) {
        ycc_to_rgb(row, count, is_unchanged ? static_cast<int>(image.comps[0].prec) : 8);
      }
      if (is_unchanged) {
        store(row, item_size(bands.dtype), out);
        continue;
      }
      const int inversion = layout == Layout::kInks ? 0xFF : 0;
      std::ranges::transform(row, levels.begin(), [=](int level) { return level ^ inversion; });
      convert_pixels(levels.data(), layout, size.width, mode, out);
    }
  }

  ByteSpan bytes_;
  Jpeg2000Header header_;
};

}  // namespace

std::unique_ptr<Still> open_jpeg2000(ByteSpan bytes) {
  return std::make_unique<Jpeg2000Still>(bytes);
}

}  // namespace feedline
