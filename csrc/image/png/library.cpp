#include "image/png/library.h"

#include <charconv>
#include <csetjmp>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/handle.h"
#include "image/exif.h"

namespace feedline::png {
namespace {

// ImageMagick's form: a name and a length on lines of their own, then hexadecimal.
std::vector<std::uint8_t> parse_raw_profile(std::string_view text) {
  for (int line = 0; line < 3; ++line) text.remove_prefix(text.find('\n') + 1);
  std::vector<std::uint8_t> bytes;
  for (std::uint8_t byte = 0; text.size() >= 2;) {
    const char* const pair = &text.front();
    const bool is_pair = std::from_chars(pair, pair + 2, byte, 16).ptr == pair + 2;
    if (is_pair) bytes.push_back(byte);
    text.remove_prefix(is_pair ? 2 : 1);
  }
  return bytes;
}

// The library reads this chunk only if it comes before the pixels.
ByteSpan find_exif_chunk(ByteSpan file) {
  for (std::size_t at = 8; at + 12 <= file.size();) {
    const std::size_t length = big_endian(file, at, 4);
    if (length > file.size() - at - 12) break;
    if (has_at(file, at + 4, "eXIf")) return file.subspan(at + 8, length);
    at += length + 12;
  }
  return {};
}

void read_input(png_structp png, png_bytep into, std::size_t count) {
  auto& input = *static_cast<ByteCursor*>(png_get_io_ptr(png));
  bool is_cut = input.read(into, count) < count;
  // The library would first take as much memory as a text chunk claims, up to 2 GB.
  if (const ByteSpan start(into, count);
      !is_cut && (png_get_io_state(png) & PNG_IO_CHUNK_HDR) != 0 && !has_at(start, 4, "IDAT")) {
    is_cut = big_endian(start, 0, 4) > input.bytes().size() - input.position();
  }
  if (is_cut) png_error(png, "the file is truncated");
}

Header read_header(png_structp png, png_infop info) {
  const bool has_palette = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
  Header header{.size = {static_cast<int>(png_get_image_width(png, info)),
                         static_cast<int>(png_get_image_height(png, info))},
                .layout = has_palette ? Layout::kPalette
                                      : static_cast<Layout>(png_get_channels(png, info) - 1),
                .depth = png_get_bit_depth(png, info),
                .is_interlaced = png_get_interlace_type(png, info) != PNG_INTERLACE_NONE};
  png_bytep alphas = nullptr;
  int alpha_count = 0;
  png_color_16p key = nullptr;
  png_get_tRNS(png, info, &alphas, &alpha_count, &key);
  if (has_palette) {
    png_colorp colours = nullptr;
    int count = 0;
    png_get_PLTE(png, info, &colours, &count);
    for (int i = 0; i < count; ++i)
      header.palette[i] = {colours[i].red, colours[i].green, colours[i].blue, 255};
    for (int i = 0; i < alpha_count; ++i) header.palette[i][3] = alphas[i];
  } else if (alpha_count > 0) {
    header.colour_key = {header.layout == Layout::kGrey ? key->gray : key->red, key->green,
                         key->blue};
  }
  return header;
}

}  // namespace

// The library leaves by longjmp, so `calls` must hold nothing with a destructor.
template <typename Calls>
void Library::guard(const Calls& calls) {
  if (setjmp(png_jmpbuf(handles_.png)) != 0) {
    throw DecodeError(std::string("cannot decode the PNG: ") + message_.data());
  }
  calls();
}

Library::Library(ByteSpan file) : input_(file) {
  const auto on_error = [](png_structp png, const char* message) {
    auto& kept = static_cast<Library*>(png_get_error_ptr(png))->message_;
    std::string_view(message).copy(kept.data(), kept.size() - 1);
    png_longjmp(png, 1);
  };
  handles_.png = allocated(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                                  [](png_structp, const char*) {}));
  handles_.info = allocated(png_create_info_struct(handles_.png));
  guard([&] {
    png_set_user_limits(handles_.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // the caller applies ours
    png_set_read_fn(handles_.png, &input_, read_input);
    png_read_info(handles_.png, handles_.info);
  });
  header_ = read_header(handles_.png, handles_.info);
  // It has stopped after the length and the name of that chunk.
  pixel_chunks_ = file.subspan(input_.position() - 8);
}

Orientation Library::orientation() const {
  std::optional<Orientation> exif = exif_orientation(find_exif_chunk(input_.bytes()));
  std::optional<Orientation> xmp;
  png_textp texts = nullptr;
  const int count = png_get_text(handles_.png, handles_.info, &texts, nullptr);
  for (const png_text& entry : std::span(texts, count)) {
    if (entry.text == nullptr) continue;
    const std::string_view key = entry.key;
    const std::string_view text = entry.text;
    if (key == "Raw profile type exif" && !exif) exif = exif_orientation(parse_raw_profile(text));
    if (key == "XML:com.adobe.xmp") xmp = xmp_orientation(as_bytes(text));
  }
  return exif.value_or(xmp.value_or(Orientation{}));
}

void Library::read(const Rows& rows, Task& task) {
  int passes = 1;
  guard([&] {
    passes = png_set_interlace_handling(handles_.png);
    png_read_update_info(handles_.png, handles_.info);
  });
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < header_.size.height; ++y) {
      task.check_cancelled();
      guard([&] { png_read_row(handles_.png, rows.row(y), nullptr); });
    }
  }
}

}  // namespace feedline::png
