#include "image/tiff_page.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string>

#include "core/error.h"
#include "core/limits.h"
#include "image/bands.h"

namespace feedline {
namespace {

constexpr ttag_t kPixelScaleTag = 33550;
constexpr ttag_t kTransformationTag = 34264;
constexpr ttag_t kGeoKeysTag = 34735;
constexpr ttag_t kNoDataTag = 42113;

void check_readable(const TiffPage& page) {
  const bool is_integer = page.format == SAMPLEFORMAT_UINT || page.format == SAMPLEFORMAT_INT ||
                          page.format == SAMPLEFORMAT_VOID;
  // Writers disagree on the byte order of 24 bits.
  const bool has_size = (page.bits >= 1 && page.bits <= 32 && page.bits != 24) || page.bits == 64;
  if (is_integer && has_size) return;
  const bool is_real = page.format == SAMPLEFORMAT_IEEEFP;
  if (is_real && (page.bits == 16 || page.bits == 32 || page.bits == 64)) return;
  const char* kind = is_integer ? "integers" : is_real ? "floats" : "complex numbers";
  throw DecodeError("a TIFF of " + std::to_string(page.bits) + "-bit " + kind +
                    " is not supported");
}

// Sample `index` of a row whose samples are no type's size. It reads into the buffer's slack.
std::int64_t packed_sample(const std::uint8_t* row, std::size_t index, int bits, bool is_signed) {
  const std::size_t bit = index * bits;
  std::uint64_t word = 0;
  std::memcpy(&word, row + bit / 8, sizeof word);
  static_assert(std::endian::native == std::endian::little);
  word = __builtin_bswap64(word) << bit % 8;
  return is_signed ? static_cast<std::int64_t>(word) >> (64 - bits)
                   : static_cast<std::int64_t>(word >> (64 - bits));
}

// A row of a strip or tile: `width` pixels of `step` samples, of which `count` are wanted.
struct Row {
  const std::uint8_t* data;
  std::size_t width;
  std::size_t step;
  std::size_t count;
};

template <typename Word>
void unpack(const TiffPage& page, Row row, std::uint8_t* out, std::size_t pixel_step) {
  constexpr std::size_t kSize = sizeof(Word);
  const int bits = page.bits;
  const bool is_signed = page.format == SAMPLEFORMAT_INT;
  if (bits != kSize * 8) {
    for (std::size_t x = 0; x < row.width; ++x) {
      for (std::size_t c = 0; c < row.count; ++c) {
        const auto value =
            static_cast<Word>(packed_sample(row.data, x * row.step + c, bits, is_signed));
        std::memcpy(out + x * pixel_step + c * kSize, &value, kSize);
      }
    }
  } else if (row.count == row.step && pixel_step == row.count * kSize) {
    std::memcpy(out, row.data, row.width * pixel_step);
  } else {
    for (std::size_t c = 0; c < row.count; ++c) {
      for (std::size_t x = 0; x < row.width; ++x) {
        std::memcpy(out + x * pixel_step + c * kSize, row.data + (x * row.step + c) * kSize, kSize);
      }
    }
  }
}

auto unpacker_for(std::size_t item) {
  if (item == 1) return unpack<std::uint8_t>;
  if (item == 2) return unpack<std::uint16_t>;
  return item == 4 ? unpack<std::uint32_t> : unpack<std::uint64_t>;
}

// GDAL may leave out a block that holds only the "no data" value. In other writers' files, a
// block with no place is one that was never written.
bool is_sparse_block(const TiffFile& file, std::uint32_t block) {
  int failed = 0;
  return TIFFGetStrileByteCountWithErr(file.get(), block, &failed) == 0 && failed == 0 &&
         TIFFGetStrileOffset(file.get(), block) == 0 &&
         std::ranges::any_of(
             std::array{kPixelScaleTag, kTransformationTag, kGeoKeysTag, kNoDataTag},
             [&](ttag_t tag) { return file.has_custom_field(tag); });
}

template <typename Number>
Number parsed(std::string_view text) {
  Number value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

// The bits of the "no data" value in the page's type.
std::uint64_t no_data(const TiffFile& file, Dtype dtype) {
  const std::string_view text = file.text_field(kNoDataTag);
  if (is_unsigned(dtype)) return parsed<std::uint64_t>(text);
  if (!is_float(dtype)) return parsed<std::int64_t>(text);
  const auto value = parsed<double>(text);
  if (dtype == Dtype::kFloat64) return std::bit_cast<std::uint64_t>(value);
  if (dtype == Dtype::kFloat32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  constexpr std::uint64_t kHalfNan = 0x7E00;
  if (value == 0 || std::isnan(value)) return value == 0 ? 0 : kHalfNan;
  throw DecodeError("a sparse float16 TIFF whose no-data value is not 0 or NaN is not supported");
}

void fill(const SampleTarget& target, Size size, std::size_t count, std::size_t item,
          std::uint64_t value) {
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      std::uint8_t* pixel = target.data + y * target.row_step + x * target.pixel_step;
      for (std::size_t c = 0; c < count; ++c) std::memcpy(pixel + c * item, &value, item);
    }
  }
}

}  // namespace

TiffPage::TiffPage(const TiffFile& file)
    : size{file.long_field(TIFFTAG_IMAGEWIDTH), file.long_field(TIFFTAG_IMAGELENGTH)},
      samples(file.short_field(TIFFTAG_SAMPLESPERPIXEL)),
      bits(file.short_field(TIFFTAG_BITSPERSAMPLE)),
      format(file.short_field(TIFFTAG_SAMPLEFORMAT)),
      photometric(file.short_field(TIFFTAG_PHOTOMETRIC)),
      is_planar(file.short_field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE) {}

Dtype TiffPage::dtype() const {
  if (format != SAMPLEFORMAT_IEEEFP) return integer_dtype(bits, format == SAMPLEFORMAT_INT);
  if (bits <= 16) return Dtype::kFloat16;
  return bits <= 32 ? Dtype::kFloat32 : Dtype::kFloat64;
}

// A strip is a tile as wide as the image.
void TiffPage::read(const TiffFile& file, int count, const SampleTarget& target, Task& task) const {
  check_readable(*this);
  TIFF* tiff = file.get();
  const int width = size.width;
  const int height = size.height;
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const Size tile =
      tiled ? Size{file.long_field(TIFFTAG_TILEWIDTH), file.long_field(TIFFTAG_TILELENGTH)}
            : Size{width, std::min(file.long_field(TIFFTAG_ROWSPERSTRIP), height)};
  check_picture_size(tile.width, tile.height);
  const std::size_t step = is_planar ? 1 : samples;
  const std::size_t wanted = is_planar ? 1 : count;
  const std::size_t item = item_size(dtype());
  const std::size_t row_bytes = (tile.width * step * bits + 7) / 8;
  check_output_size(
      ArraySpec{Dtype::kUint8, {static_cast<std::int64_t>(row_bytes), tile.height}}.bytes());
  const Buffer block(row_bytes * tile.height);
  const auto unpack_row = unpacker_for(item);

  const auto read_block = [&](int left, int top, int plane) {
    const Size part{std::min(tile.width, width - left), std::min(tile.height, height - top)};
    std::uint8_t* out =
        target.data + top * target.row_step + left * target.pixel_step + plane * item;
    const std::uint32_t index =
        tiled ? TIFFComputeTile(tiff, left, top, 0, plane) : TIFFComputeStrip(tiff, top, plane);
    if (is_sparse_block(file, index)) {
      fill({out, target.pixel_step, target.row_step}, part, wanted, item, no_data(file, dtype()));
      return;
    }
    // Without compression, the library would take the file's header for its pixels.
    if (TIFFGetStrileOffset(tiff, index) == 0) {
      throw DecodeError("cannot decode the TIFF: a tile or strip was never written");
    }
    const auto bytes = static_cast<tmsize_t>(row_bytes * (tiled ? tile.height : part.height));
    const auto read_encoded = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    file.check(read_encoded(tiff, index, block.data(), bytes) == bytes);
    for (int y = 0; y < part.height; ++y) {
      const Row row{block.data() + y * row_bytes, static_cast<std::size_t>(part.width), step,
                    wanted};
      unpack_row(*this, row, out + y * target.row_step, target.pixel_step);
    }
  };
  // The planes are innermost, so that a block's pixels stay in the cache until they are whole.
  for (int top = 0; top < height; top += tile.height) {
    for (int left = 0; left < width; left += tile.width) {
      for (int plane = 0; plane < (is_planar ? count : 1); ++plane) {
        task.check_cancelled();
        read_block(left, top, plane);
      }
    }
  }
}

}  // namespace feedline
