// Gather instructions are slow on most processors. So a chunk of a row takes three loops: vectors
// find the taps, plain copies put them side by side, and vectors weigh them.

#include "transform/kernels/warp_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "transform/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "transform/kernels/warp_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::HWY_NAMESPACE {
namespace {

static_assert(std::endian::native == std::endian::little);

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 8>;
using Words = hn::RebindToSigned<Floats>;
using Float = hn::Vec<Floats>;
using Word = hn::Vec<Words>;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Floats()));
constexpr int kChunk = 256;
// Within a chunk, points have so many bits of fraction, which leaves room to cross kLongestChunk.
constexpr int kFraction = 20;
constexpr double kLongestChunk = 1024;

template <typename Item, std::size_t kEach = 1>
struct alignas(64) Chunk : std::array<Item, kEach * kChunk> {};

int chunk_length(double step_x, double step_y) {
  const double step = std::max({std::abs(step_x), std::abs(step_y), 1.0});
  return static_cast<int>(std::clamp<double>(kLongestChunk / step, 1, kChunk));
}

HWY_INLINE Word words_of(std::int64_t value) {
  return hn::Set(Words(), static_cast<std::int32_t>(value));
}

// One coordinate of a chunk's points, in fixed point, a vector at a time.
class Walk {
 public:
  // `start` and `step` have `shift` bits of fraction, and at most kFraction.
  HWY_INLINE Walk(std::int64_t start, std::int64_t step, int shift)
      : first_(start >> shift),
        at_(hn::Add(words_of((start - (first_ << shift)) << (kFraction - shift)),
                    hn::Mul(hn::Iota(Words(), 0), words_of(step << (kFraction - shift))))),
        step_(words_of((step << (kFraction - shift)) * kLanes)) {}

  std::int64_t first_pixel() const { return first_; }
  HWY_INLINE Word pixels_from_first() const { return hn::ShiftRight<kFraction>(at_); }
  HWY_INLINE Float fractions() const {
    const Float bits = hn::ConvertTo(Floats(), hn::And(at_, words_of((1 << kFraction) - 1)));
    return hn::Mul(bits, hn::Set(Floats(), 1.0F / (1 << kFraction)));
  }
  HWY_INLINE void advance() { at_ = hn::Add(at_, step_); }

 private:
  std::int64_t first_;
  Word at_;
  Word step_;
};

struct Places {
  Chunk<std::int32_t> offsets;  // of the first tap
  Chunk<float> across;
  Chunk<float> down;
};

template <bool kWithFractions>
HWY_INLINE void find_places(const Pixels& layer, Walk x, Walk y, int count, Places& places) {
  const Word stride = words_of(layer.stride);
  const Word channels = words_of(layer.channels);
  const Word first = words_of(y.first_pixel() * layer.stride + x.first_pixel() * layer.channels);
  for (int i = 0; i < count; i += kLanes, x.advance(), y.advance()) {
    const Word from_first =
        hn::Add(hn::Mul(y.pixels_from_first(), stride), hn::Mul(x.pixels_from_first(), channels));
    hn::Store(hn::Add(first, from_first), Words(), &places.offsets[i]);
    if constexpr (kWithFractions) {
      hn::Store(x.fractions(), Floats(), &places.across[i]);
      hn::Store(y.fractions(), Floats(), &places.down[i]);
    }
  }
}

// A slanting row crosses the source's rows, so the processor does not foresee its reads. The rows
// to come lie at right angles to it, unless the warp shears.
HWY_INLINE void prefetch_later_rows(const Pixels& layer, const Places& places, int count,
                                    double step_x, double step_y) {
  constexpr int kRowsAhead = 12;
  if (count < 2 * kLanes) return;  // so the steps are small
  const std::ptrdiff_t ahead = static_cast<int>(kRowsAhead * step_x) * layer.stride -
                               static_cast<std::ptrdiff_t>(kRowsAhead * step_y) * layer.channels;
  const std::ptrdiff_t last = (layer.size.height - 1) * layer.stride;
  for (int i = 0; i < count; i += 8)
    __builtin_prefetch(layer.data + std::clamp<std::ptrdiff_t>(places.offsets[i] + ahead, 0, last),
                       0, 2);
}

// Copies kTaps pixels of kTaps rows from each offset, to as many words as hold them.
template <int kTaps, int kChannels>
class TapWords {
 public:
  static constexpr int kBytes = kTaps * kChannels;
  static constexpr std::ptrdiff_t kWords = std::bit_ceil((kBytes + 3U) / 4);

  HWY_INLINE void copy(const Pixels& layer, const Chunk<std::int32_t>& offsets, int count) {
    // Offsets are not ordered, but rows are. Whole words would pass the end of the last one.
    const std::ptrdiff_t last_row = (layer.size.height - kTaps) * layer.stride;
    // NOLINTNEXTLINE(bugprone-branch-clone): they are alike only where the taps fill whole words
    if (std::max(offsets[0], offsets[count - 1]) < last_row && layer.stride >= 4 * kWords) {
      copy_bytes<4 * kWords>(layer, offsets, count);
    } else {
      copy_bytes<kBytes>(layer, offsets, count);
    }
  }

  const auto& row(int j) const { return rows_[j]; }

  // The words of row `j`, for the pixels from `i` on.
  HWY_INLINE void load(int j, std::ptrdiff_t i, Word* words) const {
    const std::int32_t* from = &rows_[j][i * kWords];
    if constexpr (kWords == 1) words[0] = hn::Load(Words(), from);
    if constexpr (kWords == 2) hn::LoadInterleaved2(Words(), from, words[0], words[1]);
    if constexpr (kWords == 4)
      hn::LoadInterleaved4(Words(), from, words[0], words[1], words[2], words[3]);
  }

 private:
  template <int kCount>
  HWY_INLINE void copy_bytes(const Pixels& layer, const Chunk<std::int32_t>& offsets, int count) {
    const std::ptrdiff_t stride = layer.stride;
    const std::uint8_t* data = layer.data;
#pragma GCC unroll 4
    for (std::ptrdiff_t i = 0; i < count; ++i) {
      const std::uint8_t* first = data + offsets[i];
      for (int j = 0; j < kTaps; ++j)
        std::memcpy(&rows_[j][i * kWords], first + j * stride, kCount);
    }
  }

  std::array<Chunk<std::int32_t, kWords>, kTaps>
      rows_;  // lanes past the count hold anything, and are ignored
};

HWY_INLINE Float level_at(const Word* words, int byte) {
  return hn::ConvertTo(Floats(),
                       hn::And(hn::ShiftRightSame(words[byte / 4], byte % 4 * 8), words_of(0xFF)));
}

// Each word has one pixel, a byte a channel.
template <int kChannels>
HWY_INLINE void write_planes(const Chunk<std::int32_t>& pixels, RowTarget target) {
  for (int c = 0; c < kChannels; ++c) {
    std::uint8_t* HWY_RESTRICT out = target.first + c * target.plane_bytes;
    for (int i = 0; i < target.count; ++i) out[i] = static_cast<std::uint8_t>(pixels[i] >> (8 * c));
  }
}

// Pillow's, for points `d` past the centre of a pixel.
template <int kTaps>
class Weights {
 public:
  HWY_INLINE explicit Weights(Float d) : third_(d) {
    if constexpr (kTaps == 4) {
      const Float rest = hn::Sub(hn::Set(Floats(), 1), d);
      const Float both = hn::Mul(d, rest);
      first_ = hn::Neg(hn::Mul(both, rest));
      third_ = hn::MulAdd(both, d, d);
      fourth_ = hn::Neg(hn::Mul(both, d));
      second_ = hn::MulAdd(both, rest, rest);
    }
  }

  HWY_INLINE Float sum(const Float* values) const {
    if constexpr (kTaps == 2) {
      return hn::MulAdd(third_, hn::Sub(values[1], values[0]), values[0]);
    } else {
      const Float half = hn::MulAdd(second_, values[1], hn::Mul(first_, values[0]));
      return hn::MulAdd(fourth_, values[3], hn::MulAdd(third_, values[2], half));
    }
  }

 private:
  // NOLINTBEGIN(readability-redundant-member-init): redundant for the scalar target only
  Float first_{};
  Float second_{};
  Float third_;
  Float fourth_{};
  // NOLINTEND(readability-redundant-member-init)
};

// Arrays of vectors are plain, since GCC for Arm cannot compile a std::array of them.
// NOLINTBEGIN(modernize-avoid-c-arrays)
template <int kTaps, int kChannels>
HWY_INLINE void weigh(const TapWords<kTaps, kChannels>& taps, const Places& places,
                      RowTarget target) {
  // Added to this, a level is the float's second byte. It is truncated, as in Pillow, but only
  // after a rounding to 1/256, so a flat colour does not slip.
  const Float shifter = hn::Set(Floats(), 0x1p15F);
  Chunk<std::int32_t> pixels;
  for (int i = 0; i < target.count; i += kLanes) {
    const Weights<kTaps> across(hn::Load(Floats(), &places.across[i]));
    Float lines[kChannels][kTaps];
#pragma GCC unroll 4
    for (int j = 0; j < kTaps; ++j) {
      Word words[4];
      taps.load(j, i, words);
#pragma GCC unroll 4
      for (int c = 0; c < kChannels; ++c) {
        Float levels[kTaps];
#pragma GCC unroll 4
        for (int k = 0; k < kTaps; ++k) levels[k] = level_at(words, k * kChannels + c);
        lines[c][j] = across.sum(levels);
      }
    }
    const Weights<kTaps> down(hn::Load(Floats(), &places.down[i]));
    Word pixel = hn::Zero(Words());
#pragma GCC unroll 4
    for (int c = 0; c < kChannels; ++c) {
      Float level = down.sum(lines[c]);
      if constexpr (kTaps == 4)
        level = hn::Min(hn::Max(level, hn::Zero(Floats())), hn::Set(Floats(), 255));
      const Word second = hn::And(hn::BitCast(Words(), hn::Add(level, shifter)), words_of(0xFF00));
      pixel =
          hn::Or(pixel, c == 0 ? hn::ShiftRight<8>(second) : hn::ShiftLeftSame(second, 8 * c - 8));
    }
    hn::Store(pixel, Words(), &pixels[i]);
  }
  write_planes<kChannels>(pixels, target);
}
// NOLINTEND(modernize-avoid-c-arrays)

template <int kTaps, int kChannels>
void filter_chunks(std::span<const Pixels> layers, Ray ray, RowTarget target) {
  const int most = chunk_length(ray.step_x, ray.step_y);
  Places places;
  TapWords<kTaps, kChannels> taps;
  for (int done = 0; done < target.count; done += most) {
    RowTarget chunk{target.first + done, target.plane_bytes, std::min(most, target.count - done)};
    const auto walk = [&](double start, double step) HWY_ATTR {
      const auto fixed = [](double value) {
        return static_cast<std::int64_t>(std::nearbyint(value * (1 << kFraction)));
      };
      const double first_tap = start + done * step + 0.5 - 0.5 * kTaps;
      return Walk(fixed(first_tap), chunk.count > 1 ? fixed(step) : 0, kFraction);
    };
    find_places<true>(layers[0], walk(ray.x, ray.step_x), walk(ray.y, ray.step_y), chunk.count,
                      places);
    for (const Pixels& layer : layers) {
      prefetch_later_rows(layer, places, chunk.count, ray.step_x, ray.step_y);
      taps.copy(layer, places.offsets, chunk.count);
      weigh(taps, places, chunk);
      chunk.first += chunk.plane_bytes;
    }
  }
}

template <int kChannels>
void pick_chunks(std::span<const Pixels> layers, FixedRay ray, RowTarget target) {
  const auto real = [&](std::int64_t step) {
    return static_cast<double>(step) / static_cast<double>(1 << ray.shift);
  };
  const int most = chunk_length(real(ray.step_x), real(ray.step_y));
  Places places;
  TapWords<1, kChannels> taps;
  for (int done = 0; done < target.count; done += most) {
    RowTarget chunk{target.first + done, target.plane_bytes, std::min(most, target.count - done)};
    const std::int64_t x = ray.x + done * ray.step_x;
    const std::int64_t y = ray.y + done * ray.step_y;
    if (ray.shift <= kFraction && chunk.count > 1) {
      find_places<false>(layers[0], {x, ray.step_x, ray.shift}, {y, ray.step_y, ray.shift},
                         chunk.count, places);
    } else {
      for (int i = 0; i < chunk.count; ++i) {
        places.offsets[i] =
            static_cast<std::int32_t>(((y + i * ray.step_y) >> ray.shift) * layers[0].stride +
                                      ((x + i * ray.step_x) >> ray.shift) * kChannels);
      }
    }
    for (const Pixels& layer : layers) {
      prefetch_later_rows(layer, places, chunk.count, real(ray.step_x), real(ray.step_y));
      taps.copy(layer, places.offsets, chunk.count);
      write_planes<kChannels>(taps.row(0), chunk);
      chunk.first += chunk.plane_bytes;
    }
  }
}

template <int kTaps>
void filter_with(std::span<const Pixels> layers, Ray ray, RowTarget target) {
  constexpr std::array kByChannels{filter_chunks<kTaps, 1>, filter_chunks<kTaps, 2>,
                                   filter_chunks<kTaps, 3>, filter_chunks<kTaps, 4>};
  kByChannels[layers[0].channels - 1](layers, ray, target);
}

}  // namespace

void filter_vectors(std::span<const Pixels> layers, Ray ray, int taps, RowTarget target) {
  taps == 2 ? filter_with<2>(layers, ray, target) : filter_with<4>(layers, ray, target);
}

void pick_along_vectors(std::span<const Pixels> layers, FixedRay ray, RowTarget target) {
  constexpr std::array kByChannels{pick_chunks<1>, pick_chunks<2>, pick_chunks<3>, pick_chunks<4>};
  kByChannels[layers[0].channels - 1](layers, ray, target);
}

}  // namespace feedline::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline {

HWY_EXPORT(filter_vectors);
HWY_EXPORT(pick_along_vectors);

void filter_along(std::span<const Pixels> layers, Ray ray, int taps, RowTarget target) {
  HWY_DYNAMIC_DISPATCH(filter_vectors)(layers, ray, taps, target);
}

void pick_along(std::span<const Pixels> layers, FixedRay ray, RowTarget target) {
  HWY_DYNAMIC_DISPATCH(pick_along_vectors)(layers, ray, target);
}

void pick_along_reference(std::span<const Pixels> layers, FixedRay ray, RowTarget target) {
  for (const Pixels& layer : layers) {
    const std::size_t item = item_size(layer.dtype);
    for (int c = 0; c < layer.channels; ++c, target.first += target.plane_bytes) {
      for (int i = 0; i < target.count; ++i) {
        const std::int64_t x = (ray.x + i * ray.step_x) >> ray.shift;
        const std::int64_t y = (ray.y + i * ray.step_y) >> ray.shift;
        std::memcpy(target.first + i * item,
                    layer.data + y * layer.stride + (x * layer.channels + c) * item, item);
      }
    }
  }
}

}  // namespace feedline
#endif
