#include "image/tiff_stack.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

namespace feedline {
namespace {

using Axis = TiffStack::Axis;

// What follows `key` in `text`.
std::string_view after(std::string_view text, std::string_view key) {
  const std::size_t at = text.find(key);
  return at == std::string_view::npos ? "" : text.substr(at + key.size());
}

// Numbers with ", " between them. Those that are 1 say nothing of the layout, and are dropped.
std::vector<int> extents(std::string_view text) {
  std::vector<int> result;
  for (int extent = 0;;) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
    if (error != std::errc{} || extent < 1) return result;
    if (extent > 1) result.push_back(extent);
    text.remove_prefix(end - text.data());
    if (!text.starts_with(", ")) return result;
    text.remove_prefix(2);
  }
}

// With no names for its axes, an array's bands are the axis beside a square, or a clearly short
// one.
Axis first_axis_of(int first, int middle, int last) {
  constexpr int kFewBands = 16;
  const auto is_short = [&](int axis, int other) {
    const int side = std::min(middle, other);
    return axis < side && (axis <= kFewBands || axis <= side / 3);
  };
  if (middle == last) return Axis::kBands;
  if (first == middle) return Axis::kRows;
  if (is_short(first, last)) return Axis::kBands;
  return is_short(last, first) ? Axis::kRows : Axis::kUnknown;
}

// tifffile describes the array as JSON, such as {"shape": [64, 48, 13], "axes": "YXC"}.
std::optional<TiffStack> shaped_stack(std::string_view description, Size page) {
  if (!description.starts_with('{')) return std::nullopt;
  const std::vector<int> shape = extents(after(description, "\"shape\": ["));
  const std::int64_t area = std::max(std::int64_t{page.width} * page.height, std::int64_t{1});
  std::int64_t total = 1;
  for (const int extent : shape) {
    if (__builtin_mul_overflow(total, extent, &total)) return std::nullopt;
  }
  // A tool that crops or resizes may copy the description, which then says nothing.
  if (total % area != 0 || total / area < 2 || total / area > INT32_MAX) return std::nullopt;
  TiffStack stack{.pages = static_cast<int>(total / area), .is_declared = true};
  std::string_view axes = after(description, "\"axes\": \"");
  axes = axes.substr(0, axes.find('"'));
  if (axes.ends_with("YX")) return stack;
  if (shape == std::vector{stack.pages, page.height, page.width}) {
    stack.axis = axes.starts_with("YX") ? Axis::kRows : first_axis_of(shape[0], shape[1], shape[2]);
  } else if (shape.size() > 3 && (!axes.empty() || first_axis_of(shape.end()[-3], page.height,
                                                                 page.width) == Axis::kRows)) {
    stack.axis = Axis::kUnknown;  // several images, each with its bands last
  }
  return stack;
}

// Given a description, tifffile writes its own as a second one, which the library ignores. It lies
// between the first page's tags and its pixels.
std::string_view second_description(const TiffFile& file) {
  const std::string_view whole = as_text(file.bytes());
  const std::uint64_t start = TIFFCurrentDirOffset(file.get());
  const std::uint64_t end = TIFFGetStrileOffset(file.get(), 0);
  if (start >= end || end > whole.size()) return {};
  std::string_view text = whole.substr(start, end - start);
  const std::size_t shape = text.rfind("\"shape\": [");
  if (shape == std::string_view::npos) return {};
  text = text.substr(0, text.find('\0', shape));
  return text.substr(text.rfind('\0') + 1);
}

std::optional<TiffStack> imagej_stack(std::string_view description) {
  if (!description.starts_with("ImageJ=")) return std::nullopt;
  const std::vector<int> images = extents(after(description, "\nimages="));
  if (images.empty()) return std::nullopt;
  const bool has_channels = !extents(after(description, "\nchannels=")).empty();
  return TiffStack{.pages = images[0], .is_declared = has_channels};
}

bool is_full_page(const TiffFile& file) {
  return (file.long_field(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0;
}

// Pages that differ are separate images.
TiffStack count_equal_pages(ByteSpan bytes, const TiffPage& first) {
  TiffStack stack;
  for (TiffFile file(bytes); stack.pages <= kMaxBands && !file.is_last_page();) {
    if (!file.next_page()) return {.is_damaged = true};
    if (!is_full_page(file)) continue;
    if (TiffPage(file) != first) break;
    ++stack.pages;
  }
  return stack;
}

}  // namespace

TiffStack find_stack(const TiffFile& file) {
  const TiffPage first(file);
  if (first.samples != 1) return {};
  const std::string_view description = file.text_field(TIFFTAG_IMAGEDESCRIPTION);
  // A tool that takes one page out may copy its description, so a lone page is no stack. But
  // tifffile and ImageJ can store all the samples under one page.
  auto stack = shaped_stack(description, first.size);
  if (!stack) stack = shaped_stack(second_description(file), first.size);
  if (!stack) stack = imagej_stack(description);
  if (file.is_last_page()) {
    const double page_bytes = 1.0 * first.size.width * first.size.height * first.bits / 8;
    const bool holds_all =
        stack && page_bytes * stack->pages <= static_cast<double>(file.bytes().size());
    return holds_all ? *stack : TiffStack{};
  }
  if (stack) return *stack;
  TiffStack counted = count_equal_pages(file.bytes(), first);
  // OME-TIFF.
  counted.is_declared = counted.pages > 1 && !extents(after(description, " SizeC=\"")).empty();
  // With metadata=None, tifffile leaves only its name.
  if (counted.pages > 1 && description.empty() &&
      file.text_field(TIFFTAG_SOFTWARE).starts_with("tifffile")) {
    counted.is_declared = true;
    counted.axis = first_axis_of(counted.pages, first.size.height, first.size.width);
  }
  return counted;
}

bool next_full_page(TiffFile& file) {
  while (file.next_page()) {
    if (is_full_page(file)) return true;
  }
  return false;
}

}  // namespace feedline
