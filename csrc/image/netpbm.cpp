// FFmpeg decodes the raster. The header is read here, since FFmpeg tells the size only by decoding
// and stretches samples to a maxval of 255 or 65535; it gets a header with that maxval already.

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "av/still_frame.h"
#include "core/bytes.h"
#include "core/error.h"
#include "core/limits.h"
#include "image/bands.h"
#include "image/formats.h"

namespace feedline {
namespace {

constexpr const char* kFailure = "cannot decode the Netpbm image";
constexpr std::string_view kSpaces = " \t\n\v\f\r";
constexpr std::string_view kLineEnds = "\n\r";

[[noreturn]] void fail(const std::string& cause) {
  throw DecodeError(std::string(kFailure) + ": " + cause);
}

void skip(std::string_view& text, std::size_t count) {
  text.remove_prefix(std::min(count, text.size()));
}

// Takes the next word, with the space or comment that ends it. It is empty at the end.
std::string_view take_word(std::string_view& text) {
  const auto skip_comment = [&] { skip(text, text.find_first_of(kLineEnds)); };
  while (skip(text, text.find_first_not_of(kSpaces)), text.starts_with('#')) skip_comment();
  const std::string_view word = text.substr(0, text.find_first_of(" \t\n\v\f\r#"));
  skip(text, word.size());
  if (text.starts_with('#')) skip_comment();
  skip(text, 1);
  return word;
}

template <typename Number>
std::optional<Number> parse(std::string_view word) {
  Number number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc{} || end != word.data() + word.size()) return std::nullopt;
  return number;
}

template <typename Number>
Number take_number(std::string_view& text) {
  const std::optional<Number> number = parse<Number>(take_word(text));
  if (!number) fail("its header is truncated or damaged");
  return *number;
}

struct Header {
  explicit Header(std::string_view file) : kind(file[1]), raster(file.substr(2)) {
    if (kind == '7') {
      read_named_fields();
    } else {
      size = {take_number<int>(raster), take_number<int>(raster)};
      depth = kind == '3' || kind == '6' || kind == 'F' ? 3 : 1;
      if (is_float()) {
        is_big_endian = take_number<double>(raster) > 0;
      } else if (!is_bitmap()) {
        maxval = take_number<int>(raster);
      }
    }
    if (size.width < 1 || size.height < 1 || depth < 1 || maxval < 1 || maxval > 65535) {
      fail("its header has an impossible size or maxval");
    }
  }

  bool is_float() const { return kind == 'f' || kind == 'F'; }
  bool is_bitmap() const { return kind == '1' || kind == '4'; }
  bool is_text() const { return kind <= '3'; }

  Bands bands() const {
    return {depth, is_float() ? Dtype::kFloat32 : integer_dtype(maxval > 255 ? 16 : 8)};
  }

  void read_named_fields() {
    depth = maxval = 0;
    for (std::string_view name; (name = take_word(raster)) != "ENDHDR";) {
      if (name.empty()) fail("its header is truncated");
      if (name == "WIDTH") size.width = take_number<int>(raster);
      if (name == "HEIGHT") size.height = take_number<int>(raster);
      if (name == "DEPTH") depth = take_number<int>(raster);
      if (name == "MAXVAL") maxval = take_number<int>(raster);
      if (name == "TUPLTYPE") is_cmyk = take_word(raster).starts_with("CMYK");
    }
  }

  char kind;                // what follows the "P"
  std::string_view raster;  // and all that comes after it
  Size size;
  int depth = 1;
  int maxval = 1;
  bool is_big_endian = true;
  bool is_cmyk = false;
};

// FFmpeg would read the digits of a comment as samples, and pass over any other character.
std::string checked_text(const Header& header) {
  std::string_view raster = header.raster;
  const bool is_bitmap = header.is_bitmap();
  const std::size_t count = std::size_t{1} * header.size.width * header.size.height * header.depth;
  std::string text;
  for (std::size_t taken = 0; taken < count;) {
    std::string_view word = take_word(raster);
    if (word.empty()) fail("the file is truncated");
    // A bitmap's digits need no spaces between them.
    if (is_bitmap) word = word.substr(0, count - taken);
    if (!is_bitmap) skip(word, std::min(word.find_first_not_of('0'), word.size() - 1));
    const bool is_valid = is_bitmap ? word.find_first_not_of("01") == std::string_view::npos
                                    : parse<unsigned>(word).value_or(UINT_MAX) <=
                                          static_cast<unsigned>(header.maxval);
    if (!is_valid) fail("a sample is not a number in its range");
    (text += word) += ' ';
    taken += is_bitmap ? word.size() : 1;
  }
  return text;
}

class NetpbmStill final : public Still {
 public:
  explicit NetpbmStill(ByteSpan bytes) : header_(as_text(bytes)) {}

  // Pillow's name for all of the family.
  StillInfo info() const override { return {"PPM", header_.size, {}, header_.bands()}; }

  // Floats do not go through FFmpeg, and text is no shorter than the samples that it stands for.
  void check_encoded_size(std::int64_t /*bytes*/) const override {
    if (header_.is_float()) return;
    check_packet_size(
        ArraySpec{Dtype::kUint8, {header_.size.height, static_cast<std::int64_t>(row_bytes())}}
            .bytes(),
        "the Netpbm raster");
  }

  void decode(Mode mode, std::uint8_t* out, Task& /*task*/) override {
    const Bands bands = header_.bands();
    if (mode != Mode::kUnchanged && (header_.is_float() || bands.count > 4)) {
      refuse_to_convert(bands, mode);
    }
    if (mode == Mode::kIndex && bands.dtype != Dtype::kUint8) refuse_as_mask();
    if (header_.is_float()) return read_floats(out);

    const av::Frame frame = decode_raster();
    const std::size_t width = header_.size.width;
    const std::size_t count = width * bands.count;
    const std::vector<std::uint8_t> levels = level_table(mode);
    const Buffer scratch(count);
    for (int y = 0; y < header_.size.height; ++y, out += width * info().bands_in(mode).bytes()) {
      const std::uint8_t* row = frame->data[0] + std::ptrdiff_t{y} * frame->linesize[0];
      if (header_.is_bitmap()) {
        for (std::size_t x = 0; x < count; ++x) scratch.data()[x] = row[x / 8] >> (7 - x % 8) & 1;
        row = scratch.data();
      }
      if (mode == Mode::kUnchanged) {
        std::memcpy(out, row, width * bands.bytes());
        continue;
      }
      if (bands.dtype == Dtype::kUint16) {
        look_up(reinterpret_cast<const std::uint16_t*>(row), levels, scratch);
      } else if (!levels.empty()) {
        look_up(row, levels, scratch);
      }
      convert_pixels(levels.empty() ? row : scratch.data(), layout(), width, mode, out);
    }
  }

 private:
  Layout layout() const {
    return header_.is_cmyk && header_.depth == 4 ? Layout::kInks : layout_of(header_.depth);
  }

  template <typename Sample>
  static void look_up(const Sample* row, const std::vector<std::uint8_t>& levels,
                      const Buffer& out) {
    for (std::size_t i = 0; i < out.size(); ++i) {
      out.data()[i] = levels[std::min<std::size_t>(row[i], levels.size() - 1)];
    }
  }

  // Each value's 8-bit level, as Pillow rounds it. It is empty if the values are the levels.
  std::vector<std::uint8_t> level_table(Mode mode) const {
    const int maxval = header_.maxval;
    const bool is_inverted = header_.is_bitmap() || layout() == Layout::kInks;
    if (mode == Mode::kUnchanged || mode == Mode::kIndex || (maxval == 255 && !is_inverted)) {
      return {};
    }
    // Deep grey keeps the top 8 of 16 bits, as in the other formats.
    const int shift = header_.depth == 1 && maxval > 255 ? 8 : 0;
    std::vector<std::uint8_t> levels(maxval + 1);
    for (int value = 0; value <= maxval; ++value) {
      const long level = std::lrint(1.0 * value / maxval * ((256 << shift) - 1)) >> shift;
      levels[value] = is_inverted ? 255 - level : level;
    }
    return levels;
  }

  std::size_t row_bytes() const {
    const std::size_t width = header_.size.width;
    return header_.is_bitmap() ? (width + 7) / 8 : width * header_.bands().bytes();
  }

  std::string_view binary_raster() const {
    const std::size_t row = row_bytes();
    if (header_.raster.size() / row < static_cast<std::size_t>(header_.size.height)) {
      fail("the file is truncated");
    }
    return header_.raster.substr(0, row * header_.size.height);
  }

  // Its rows hold the stored samples in the machine's byte order, or a bitmap's bits.
  av::Frame decode_raster() const {
    if (header_.depth > 4) fail("a PAM with more than 4 bands is not supported");
    const std::string width = std::to_string(header_.size.width);
    const std::string height = std::to_string(header_.size.height);
    const std::string maxval = header_.maxval > 255 ? "65535" : "255";
    std::string file = {'P', header_.kind, '\n'};
    if (header_.kind == '7') {
      file += "WIDTH " + width + "\nHEIGHT " + height + "\nDEPTH " + std::to_string(header_.depth) +
              "\nMAXVAL " + maxval + "\nTUPLTYPE SAMPLES\nENDHDR\n";
    } else {
      file += width + " " + height + "\n" + (header_.is_bitmap() ? "" : maxval + "\n");
    }
    if (header_.is_text()) {
      file += checked_text(header_);
    } else {
      file += binary_raster();
    }
    // One decoder reads every kind.
    return av::decode_still(AV_CODEC_ID_PAM, as_bytes(file), kFailure, header_.size);
  }

  // PFM's rows run upwards. FFmpeg's versions disagree on that, and all multiply by the scale.
  void read_floats(std::uint8_t* out) const {
    const std::string_view raster = binary_raster();
    const std::size_t row = raster.size() / header_.size.height;
    for (std::size_t end = raster.size(); end > 0; end -= row, out += row) {
      std::memcpy(out, raster.data() + end - row, row);
      for (std::size_t at = 0; header_.is_big_endian && at < row; at += sizeof(float)) {
        std::reverse(out + at, out + at + sizeof(float));
      }
    }
  }

  Header header_;
};

}  // namespace

bool is_netpbm(ByteSpan bytes) {
  const std::string_view text = as_text(bytes);
  return text.size() > 2 && text[0] == 'P' &&
         std::string_view("1234567fF").find(text[1]) != std::string_view::npos &&
         (text[2] == '#' || kSpaces.find(text[2]) != std::string_view::npos);
}

std::unique_ptr<Still> open_netpbm(ByteSpan bytes) { return std::make_unique<NetpbmStill>(bytes); }

}  // namespace feedline
