#include "transform/kernels/colour.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>

#include "transform/kernels/vectorised.h"

namespace feedline {
namespace {

using Table = std::array<std::uint8_t, 256>;
using Histogram = std::array<std::int64_t, 256>;

int colour_channels(const Planes& planes) { return std::min(planes.channels(), 3); }

// A whole plane with its padding, for work that treats every byte alike.
std::span<std::uint8_t> bytes(const Planes& planes, int channel) {
  return {planes.row(channel, 0), static_cast<std::size_t>(planes.stride()) * planes.height()};
}

// Rounds half up, as Pillow's Image.blend does.
inline std::uint8_t blend(int from, int to, float factor) {
  const float value = static_cast<float>(from) + factor * static_cast<float>(to - from) + 0.5F;
  return static_cast<std::uint8_t>(static_cast<int>(std::min(std::max(value, 0.0F), 255.0F)));
}

FEEDLINE_VECTORISED void blend_with_level(std::span<std::uint8_t> levels, int from, float factor) {
  for (std::uint8_t& level : levels) level = blend(from, level, factor);
}

FEEDLINE_VECTORISED void blend_with_plane(std::span<std::uint8_t> levels,
                                          const std::uint8_t* __restrict from, float factor) {
  for (std::size_t i = 0; i < levels.size(); ++i) levels[i] = blend(from[i], levels[i], factor);
}

FEEDLINE_VECTORISED void weigh_grey(const std::uint8_t* red, const std::uint8_t* green,
                                    const std::uint8_t* blue, std::size_t count,
                                    std::uint8_t* __restrict grey) {
  for (std::size_t i = 0; i < count; ++i) grey[i] = grey_level(red[i], green[i], blue[i]);
}

Planes grey_of(const Planes& planes, int channels = 1) {
  Planes grey(planes.size(), channels);
  const auto first = bytes(grey, 0);
  if (planes.channels() < 3) {
    std::memcpy(first.data(), planes.row(0, 0), first.size());
  } else {
    weigh_grey(planes.row(0, 0), planes.row(1, 0), planes.row(2, 0), first.size(), first.data());
  }
  return grey;
}

FEEDLINE_VECTORISED std::uint32_t sum_row(const std::uint8_t* row, int width) {
  std::uint32_t sum = 0;
  for (int x = 0; x < width; ++x) sum += row[x];
  return sum;
}

FEEDLINE_VECTORISED void smooth_row(const std::uint8_t* row, std::ptrdiff_t stride, int width,
                                    std::uint8_t* __restrict out) {
  const std::uint8_t* above = row - stride;
  const std::uint8_t* below = row + stride;
  for (int x = 1; x < width - 1; ++x) {
    const auto sum = static_cast<std::uint16_t>(above[x - 1] + above[x] + above[x + 1] +
                                                row[x - 1] + 5 * row[x] + row[x + 1] +
                                                below[x - 1] + below[x] + below[x + 1] + 6);
    out[x] = static_cast<std::uint8_t>(sum / 13);
  }
}

// Through 8-bit HSV and back, as torchvision does on a Pillow image.
FEEDLINE_VECTORISED void shift_hue(std::uint8_t* __restrict red, std::uint8_t* __restrict green,
                                   std::uint8_t* __restrict blue, std::size_t count, int shift) {
  for (std::size_t i = 0; i < count; ++i) {
    const auto r = static_cast<float>(red[i]);
    const auto g = static_cast<float>(green[i]);
    const auto b = static_cast<float>(blue[i]);
    const float value = std::max(r, std::max(g, b));
    const float range = value - std::min(r, std::min(g, b));
    float sixths = g == value ? 2 * range + b - r : 4 * range + r - g;  // times the range
    sixths = r == value ? g - b : sixths;
    sixths = sixths < 0 ? sixths + 6 * range : sixths;
    const int hue = (static_cast<int>(sixths * 255 / std::max(6 * range, 1.0F)) + shift) & 255;
    const auto saturation =
        static_cast<float>(static_cast<int>(range * 255 / std::max(value, 1.0F)));
    const float chroma = value * saturation * (1.0F / 255);
    const float position = static_cast<float>(hue) * (6.0F / 255);
    const auto level = [&](float offset) {
      float k = position + offset;
      k = k >= 6 ? k - 6 : k;
      const float drop = std::max(std::min(std::min(k, 4 - k), 1.0F), 0.0F);
      return static_cast<std::uint8_t>(static_cast<int>(value + 0.5F - chroma * drop));
    };
    red[i] = level(5);
    green[i] = level(3);
    blue[i] = level(1);
  }
}

FEEDLINE_VECTORISED void invert_from(std::span<std::uint8_t> levels, std::uint8_t threshold) {
  for (std::uint8_t& level : levels) level = level >= threshold ? 255 - level : level;
}

Histogram histogram_of(const Planes& planes, int channel) {
  // Neighbours are often equal, and would wait for one another on a single counter.
  std::array<std::array<std::uint32_t, 256>, 4> parts{};
  const int width = planes.width();
  for (int y = 0; y < planes.height(); ++y) {
    const std::uint8_t* row = planes.row(channel, y);
    for (int x = 0; x < width; ++x) ++parts[x & 3][row[x]];
  }
  Histogram counts{};
  for (const auto& part : parts) {
    for (int level = 0; level < 256; ++level) counts[level] += part[level];
  }
  return counts;
}

// Maps each channel whose levels vary by table_for(histogram, lowest level, highest level).
template <typename TableFor>
void stretch(Planes& planes, const TableFor& table_for) {
  for (int c = 0; c < colour_channels(planes); ++c) {
    const Histogram counts = histogram_of(planes, c);
    int low = 0;
    int high = 255;
    while (counts[low] == 0) ++low;
    while (counts[high] == 0) --high;
    if (low == high) continue;
    const Table table = table_for(counts, low, high);
    for (std::uint8_t& level : bytes(planes, c)) level = table[level];
  }
}

}  // namespace

void adjust_brightness(Planes& planes, float factor) {
  for (int c = 0; c < colour_channels(planes); ++c) blend_with_level(bytes(planes, c), 0, factor);
}

void adjust_contrast(Planes& planes, float factor) {
  const Planes grey = grey_of(planes);
  double sum = 0;
  for (int y = 0; y < grey.height(); ++y) sum += sum_row(grey.row(0, y), grey.width());
  const auto mean = static_cast<int>(std::lround(sum / grey.width() / grey.height()));
  for (int c = 0; c < colour_channels(planes); ++c)
    blend_with_level(bytes(planes, c), mean, factor);
}

void adjust_saturation(Planes& planes, float factor) {
  if (planes.channels() < 3) return;
  const Planes grey = grey_of(planes);
  for (int c = 0; c < 3; ++c) blend_with_plane(bytes(planes, c), grey.row(0, 0), factor);
}

void adjust_sharpness(Planes& planes, float factor) {
  const Planes smooth(planes.size(), 1);
  for (int c = 0; c < colour_channels(planes); ++c) {
    std::ranges::copy(bytes(planes, c), smooth.row(0, 0));  // the border stays
    for (int y = 1; y < planes.height() - 1; ++y) {
      smooth_row(planes.row(c, y), planes.stride(), planes.width(), smooth.row(0, y));
    }
    blend_with_plane(bytes(planes, c), smooth.row(0, 0), factor);
  }
}

void adjust_hue(Planes& planes, double turn) {
  if (planes.channels() < 3) return;
  shift_hue(planes.row(0, 0), planes.row(1, 0), planes.row(2, 0), bytes(planes, 0).size(),
            static_cast<int>(turn * 255));
}

void solarize(Planes& planes, double threshold) {
  if (threshold > 255) return;
  const auto lowest = static_cast<std::uint8_t>(std::ceil(std::max(threshold, 0.0)));
  for (int c = 0; c < colour_channels(planes); ++c) invert_from(bytes(planes, c), lowest);
}

void brighten_shadows(Planes& planes, int amount) {
  const auto added = static_cast<std::uint8_t>(std::clamp(amount, 0, 128));
  for (int c = 0; c < colour_channels(planes); ++c) {
    for (std::uint8_t& level : bytes(planes, c)) level += level < 128 ? added : 0;
  }
}

void posterize(Planes& planes, int bits) {
  const auto kept = static_cast<std::uint8_t>(0xFF00 >> bits);
  for (int c = 0; c < colour_channels(planes); ++c) {
    for (std::uint8_t& level : bytes(planes, c)) level &= kept;
  }
}

void autocontrast(Planes& planes) {
  stretch(planes, [](const Histogram&, int low, int high) {
    const double scale = 255.0 / (high - low);
    Table table{};
    for (int level = 0; level < 256; ++level) {
      table[level] = static_cast<std::uint8_t>(std::clamp(level * scale - low * scale, 0.0, 255.0));
    }
    return table;
  });
}

void equalize(Planes& planes) {
  const std::int64_t area = std::int64_t{planes.width()} * planes.height();
  stretch(planes, [&](const Histogram& counts, int, int high) {
    const std::int64_t step = (area - counts[high]) / 255;
    std::int64_t below = step / 2;
    Table table{};
    for (int level = 0; level < 256; ++level) {
      table[level] = step == 0 ? level : std::min<std::int64_t>(below / step, 255);
      below += counts[level];
    }
    return table;
  });
}

void to_grey(Planes& planes, int channels) {
  Planes grey = grey_of(planes, channels);
  for (int c = 1; c < channels; ++c) {
    std::ranges::copy(c == 3 ? bytes(planes, 3) : bytes(grey, 0), grey.row(c, 0));
  }
  planes = std::move(grey);
}

void select_channels(Planes& planes, std::span<const int> order) {
  Planes selected(planes.size(), static_cast<int>(order.size()));
  for (int c = 0; c < selected.channels(); ++c) {
    std::ranges::copy(bytes(planes, order[c]), selected.row(c, 0));
  }
  planes = std::move(selected);
}

}  // namespace feedline
