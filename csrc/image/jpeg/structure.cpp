#include "image/jpeg/structure.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "core/bytes.h"
#include "core/error.h"
#include "image/jpeg/decompressor.h"

namespace feedline::jpeg {
namespace {

constexpr unsigned kBaseline = 0xC0;
constexpr unsigned kProgressive = 0xC2;
constexpr unsigned kHuffmanTables = 0xC4;
constexpr unsigned kStartOfScan = 0xDA;
constexpr unsigned kQuantisationTables = 0xDB;
constexpr unsigned kRestartInterval = 0xDD;
// In a frame header, from its marker on.
constexpr std::size_t kHeightAt = 5;
constexpr std::size_t kWidthAt = 7;

// Returns the place of the first marker that is neither a stuffed byte nor a restart.
std::size_t end_of_scan(std::string_view file, std::size_t at) {
  while ((at = file.find('\xFF', at)) < file.size() - 1) {
    const auto next = static_cast<std::uint8_t>(file[at + 1]);
    if (next != 0 && (next & 0xF8) != JPEG_RST0) return at;
    at += 2;
  }
  return file.size();
}

// The file as one of a single pixel, without its metadata and its coded data.
std::optional<std::string> skeleton_of(ByteSpan file) {
  if (!has_at(file, 0, "\xFF\xD8")) return std::nullopt;
  std::string skeleton = "\xFF\xD8";
  for (std::size_t at = 2; has_at(file, at, "\xFF");) {
    const unsigned marker = big_endian(file, at + 1, 1);
    if (marker == JPEG_EOI) return skeleton + "\xFF\xD9";
    if (marker == 0xFF) {  // padding
      ++at;
      continue;
    }
    const std::size_t length = big_endian(file, at + 2, 2) + 2;
    if (length < 4 || at + length > file.size()) break;
    const std::string_view segment = as_text(file.subspan(at, length));
    if (marker >= kBaseline && marker <= kProgressive) {
      for (const std::size_t side : {kHeightAt, kWidthAt}) {
        const unsigned pixels = big_endian(as_bytes(segment), side, 2);
        if (pixels == 0 || pixels > JPEG_MAX_DIMENSION || length < side + 2) return std::nullopt;
      }
      skeleton += std::string(segment).replace(kHeightAt, 4, "\0\1\0\1", 4);
    } else if (marker == kHuffmanTables || marker == kQuantisationTables ||
               marker == kRestartInterval || marker == kStartOfScan) {
      skeleton += segment;
    } else if ((marker & 0xF0) != JPEG_APP0 && marker != JPEG_COM) {
      break;
    }
    at = marker == kStartOfScan ? end_of_scan(as_text(file), at + length) : at + length;
  }
  return std::nullopt;
}

// Versions of libjpeg differ in how they make up for them.
bool lacks_scans(const Decompressor& library) {
  if (library->coef_bits == nullptr) return false;
  return std::ranges::any_of(
      std::span(library->coef_bits, library->num_components),
      [](const auto& bits) { return std::ranges::count(bits, 0) < DCTSIZE2; });
}

}  // namespace

bool has_sound_structure(ByteSpan file) {
  const auto skeleton = skeleton_of(file);
  if (!skeleton) return false;
  try {
    Decompressor library(as_bytes(*skeleton));
    library->err->emit_message = [](j_common_ptr, int) {};  // every scan ends too soon
    std::array<JSAMPLE, 256> pixel{};
    library.guard([&] { jpeg_start_decompress(library.get()); });
    if (lacks_scans(library)) return false;
    library.guard([&] {
      JSAMPROW row = pixel.data();
      jpeg_read_scanlines(library.get(), &row, 1);
      jpeg_finish_decompress(library.get());
    });
  } catch (const DecodeError&) {
    return false;
  }
  return true;
}

}  // namespace feedline::jpeg
