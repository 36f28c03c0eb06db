// Both passes combine whole vectors, with no gathers: the vertical pass fills a strip of output
// rows, transposed, so that the horizontal pass has one vector for each input column.

#include "transform/kernels/resample.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "transform/kernels/resample_taps.h"
#include "transform/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "transform/kernels/resample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::HWY_NAMESPACE {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

void resample_vectors(const Resampling& work) { resample_reference(work); }

#else
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Words = hn::CappedTag<std::int16_t, 16>;
using Vector = hn::Vec<Words>;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Words()));
constexpr int kBlock = 8;  // lanes in 128 bits, and the side of one transpose
// Between the passes a sample is 64 times its level, and after them 32 times.
constexpr int kStripBits = 6;
constexpr int kResultBits = 5;
// Weights for 16-bit samples can be no finer, and beyond so many that could cost a level.
constexpr int kMostBitsAcross = 16;
constexpr int kMostTapsAcross = 1024;
constexpr int kMostBitsDown = 22;

HWY_INLINE Vector broadcast(std::uint32_t pair) {
  return hn::BitCast(Words(), hn::Set(hn::Repartition<std::uint32_t, Words>(), pair));
}

// Rounds each term to 16 bits, and gives half of the weighted sum.
class ShortSum {
 public:
  static constexpr int kTaps = 1;
  static constexpr int kLevelBits = kStripBits + 1;
  static constexpr int kAtOnce = 8;  // as registers allow

  HWY_INLINE ShortSum() : sum_(hn::Zero(Words())) {}
  HWY_INLINE void add(Vector samples, Vector /*next*/, Vector weight) {
    sum_ = hn::Add(sum_, hn::MulFixedPoint15(samples, weight));
  }
  HWY_INLINE Vector result(int /*shift*/) const { return sum_; }

 private:
  Vector sum_;
};

// Adds two taps at a time, exactly, and rounds once.
class LongSum {
 public:
  static constexpr int kTaps = 2;
  static constexpr int kLevelBits = 0;
  static constexpr int kAtOnce = 4;

  HWY_INLINE LongSum() { low_[0] = low_[1] = high_[0] = high_[1] = hn::Zero(Longs()); }
  HWY_INLINE void add(Vector samples, Vector next, Vector weights) {
    low_[0] = hn::ReorderWidenMulAccumulate(Longs(), hn::InterleaveLower(Words(), samples, next),
                                            weights, low_[0], low_[1]);
    high_[0] = hn::ReorderWidenMulAccumulate(Longs(), hn::InterleaveUpper(Words(), samples, next),
                                             weights, high_[0], high_[1]);
  }
  HWY_INLINE Vector result(int shift) const {
    const auto half = hn::Set(Longs(), 1 << (shift - 1));
    const auto low = hn::Add(hn::RearrangeToOddPlusEven(low_[0], low_[1]), half);
    const auto high = hn::Add(hn::RearrangeToOddPlusEven(high_[0], high_[1]), half);
    // This packs within each 128 bits, which undoes the interleaving.
    return hn::ReorderDemote2To(Words(), hn::ShiftRightSame(low, shift),
                                hn::ShiftRightSame(high, shift));
  }

 private:
  using Longs = hn::Repartition<std::int32_t, Words>;

  hn::Vec<Longs> low_[2];
  hn::Vec<Longs> high_[2];
};

template <typename Sum>
HWY_INLINE Vector load(const std::uint8_t* levels) {
  const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, Words>(), levels);
  return hn::ShiftLeft<Sum::kLevelBits>(hn::PromoteTo(Words(), bytes));
}

template <typename Sum>
HWY_INLINE Vector load(const std::int16_t* samples) {
  return hn::Load(Words(), samples);
}

// Makes kOutputs outputs from `output` on, each of kVectors vectors that share their weights.
// Input i starts at samples[(i - origin) * step].
template <typename Sum, int kOutputs, int kVectors, typename Sample>
HWY_INLINE void blend(const Sample* samples, int origin, std::ptrdiff_t step, const FixedTaps& taps,
                      std::ptrdiff_t output, int shift, std::int16_t* HWY_RESTRICT out) {
  const std::ptrdiff_t count = taps.count;
  const Sample* inputs[kOutputs];
  const std::uint32_t* weights[kOutputs];
  Sum sums[kOutputs][kVectors];
  for (int o = 0; o < kOutputs; ++o) {
    inputs[o] = samples + (taps.first[output + o] - origin) * step;
    weights[o] = &taps.weights[(output + o) * count];
  }
  std::ptrdiff_t k = 0;
  do {
    const std::ptrdiff_t next = std::min(k + 1, count - 1);
    for (int o = 0; o < kOutputs; ++o) {
      const Vector weight = broadcast(weights[o][k]);
      for (std::ptrdiff_t v = 0; v < kVectors; ++v) {
        sums[o][v].add(load<Sum>(inputs[o] + k * step + v * kLanes),
                       load<Sum>(inputs[o] + next * step + v * kLanes), weight);
      }
    }
  } while ((k += Sum::kTaps) < count);
  for (std::ptrdiff_t o = 0; o < kOutputs; ++o) {
    for (int v = 0; v < kVectors; ++v)
      hn::Store(sums[o][v].result(shift), Words(), out + (o * kVectors + v) * kLanes);
  }
}

template <typename Lane>
HWY_INLINE void interleave(Vector a, Vector b, Vector& low, Vector& high) {
  const hn::Repartition<Lane, Words> tag;
  low = hn::BitCast(Words(), hn::InterleaveLower(tag, hn::BitCast(tag, a), hn::BitCast(tag, b)));
  high = hn::BitCast(Words(), hn::InterleaveUpper(tag, hn::BitCast(tag, a), hn::BitCast(tag, b)));
}

// Transposes 8x8 within each 128 bits.
HWY_INLINE void transpose_blocks(Vector (&v)[kBlock]) {
  Vector a[kBlock];
  Vector b[kBlock];
  for (int i = 0; i < kBlock; i += 2) interleave<std::int16_t>(v[i], v[i + 1], a[i], a[i + 1]);
  for (int i = 0; i < kBlock; i += 4) {
    interleave<std::int32_t>(a[i], a[i + 2], b[i], b[i + 1]);
    interleave<std::int32_t>(a[i + 1], a[i + 3], b[i + 2], b[i + 3]);
  }
  for (int i = 0; i < kBlock; i += 2) {
    interleave<std::int64_t>(b[i / 2], b[i / 2 + 4], v[i], v[i + 1]);
  }
}

// Eight lanes from `first`, and the next eight, if there are any, from `second`.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const std::int16_t* first,
                                    const std::int16_t* second) {
  if constexpr (kLanes == kBlock) {
    return hn::Load(tag, first);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, hn::Load(half, second), hn::Load(half, first));
  }
}

template <typename Tag>
HWY_INLINE void store_blocks(hn::Vec<Tag> vector, Tag tag, std::uint8_t* first,
                             std::uint8_t* second) {
  if constexpr (kLanes == kBlock) {
    hn::StoreU(vector, tag, first);
  } else {
    const hn::Half<Tag> half;
    hn::StoreU(hn::LowerHalf(half, vector), half, first);
    hn::StoreU(hn::UpperHalf(half, vector), half, second);
  }
}

// The vertical pass, for the kLanes output rows of one strip.
template <typename Sum>
class RowBlender {
 public:
  RowBlender(const std::uint8_t* pixels, std::ptrdiff_t stride, const FixedTaps& taps, int y)
      : pixels_(pixels),
        stride_(stride),
        taps_(taps),
        y_(y),
        top_(std::min(taps.first[y], taps.first[y + kLanes - 1])),
        rows_(std::max(taps.first[y], taps.first[y + kLanes - 1]) + taps.count - top_) {
    if (kLanes * taps.count >= kUsesToWiden * rows_)
      widened_ = Buffer(sizeof(Vector) * Sum::kAtOnce * rows_);
  }

  // Stores one vector for each of `width` samples.
  void fill(int width, std::int16_t* columns) const {
    constexpr int kTile = Sum::kAtOnce * kLanes;
    int x = 0;
    for (; x + kTile <= width; x += kTile) {
      if (x + kTile + kAhead <= width && kLanes * taps_.count >= rows_) prefetch(x + kAhead, kTile);
      fill_tile<Sum::kAtOnce>(x, columns);
    }
    // The last vector overlaps.
    for (; x < width; x += kLanes) fill_tile<1>(std::min(x, width - kLanes), columns);
  }

 private:
  // Rows that are used so often are widened to 16 bits once, beforehand.
  static constexpr int kUsesToWiden = 3;
  static constexpr int kAhead = 512;

  // A processor follows only a few rows by itself.
  HWY_INLINE void prefetch(int x, int count) const {
    const std::uint8_t* start = pixels_ + top_ * stride_ + x;
    for (std::ptrdiff_t r = 0; r < rows_; ++r) {
      for (int i = 0; i < count; i += 64) __builtin_prefetch(start + r * stride_ + i, 0, 2);
    }
  }

  template <int kVectors>
  void fill_tile(std::ptrdiff_t x, std::int16_t* HWY_RESTRICT columns) const {
    constexpr std::ptrdiff_t kWidth = std::ptrdiff_t{kVectors} * kLanes;
    constexpr int kOutputs = kVectors == 1 ? 4 : 1;
    HWY_ALIGN std::int16_t tile[kLanes * kWidth];
    const auto blend_all = [&](const auto* samples, int origin, std::ptrdiff_t step) HWY_ATTR {
      for (int r = 0; r < kLanes; r += kOutputs) {
        blend<Sum, kOutputs, kVectors>(samples, origin, step, taps_, y_ + r,
                                       taps_.bits - kStripBits, tile + r * kWidth);
      }
    };
    if (auto* HWY_RESTRICT widened = widened_.as<std::int16_t>()) {
      const std::uint8_t* row = pixels_ + top_ * stride_ + x;
      for (std::ptrdiff_t r = 0, rows = rows_, stride = stride_; r < rows; ++r, row += stride) {
        for (std::ptrdiff_t i = 0; i < kWidth; i += kLanes)
          hn::Store(load<Sum>(row + i), Words(), widened + r * kWidth + i);
      }
      blend_all(widened, top_, kWidth);
    } else {
      blend_all(pixels_ + x, 0, stride_);
    }
    for (std::ptrdiff_t i = 0; i < kWidth; i += kBlock) {
      Vector block[kBlock];
      for (int r = 0; r < kBlock; ++r)
        block[r] =
            load_blocks(Words(), tile + r * kWidth + i, tile + (r + kLanes - kBlock) * kWidth + i);
      transpose_blocks(block);
      for (int c = 0; c < kBlock; ++c) hn::Store(block[c], Words(), columns + (x + i + c) * kLanes);
    }
  }

  const std::uint8_t* pixels_;
  std::ptrdiff_t stride_;
  const FixedTaps& taps_;
  int y_;
  int top_;
  int rows_;
  Buffer widened_;
};

HWY_INLINE Vector rounded(const std::int16_t* sums) {
  const Vector half = hn::Set(Words(), 1 << (kResultBits - 1));
  return hn::ShiftRight<kResultBits>(hn::Add(hn::Load(Words(), sums), half));
}

HWY_INLINE Vector level(const std::int16_t* sums) {
  return hn::Min(hn::Max(rounded(sums), hn::Zero(Words())), hn::Set(Words(), 255));
}

// The horizontal pass, which finishes the strip at row `y`.
template <typename Sum, int kChannels>
void blend_columns(const Resampling& work, const FixedTaps& taps, const std::int16_t* columns,
                   int y) {
  constexpr int kWidth = FixedTaps::kPaddedTo;
  static_assert(kWidth == 2 * kBlock && kWidth % kLanes == 0);
  constexpr int kOutputs = std::min(Sum::kAtOnce / kChannels, 4);
  constexpr std::ptrdiff_t kStep = std::ptrdiff_t{kChannels} * kLanes;
  const int width = work.across.outputs();
  const int begin = work.across.begin;
  const bool transpose = work.transpose;
  // Rows past the image's last land on a spare one.
  const Buffer spare(y + kLanes > work.down.outputs() && !transpose ? work.into.stride() : 0);
  std::uint8_t* rows[kChannels][kLanes] = {};
  for (int c = 0; c < kChannels && !transpose; ++c) {
    for (int r = 0; r < kLanes; ++r) {
      rows[c][r] =
          y + r < work.down.outputs() ? work.into.row(work.first_channel + c, y + r) : spare.data();
    }
  }
  for (int x = 0; x < width; x += kWidth) {
    HWY_ALIGN std::int16_t tile[kWidth * kStep];
    for (int i = 0; i < kWidth; i += kOutputs) {
      blend<Sum, kOutputs, kChannels>(columns, begin, kStep, taps, x + i,
                                      taps.bits + kStripBits - kResultBits, tile + i * kStep);
    }
    for (int c = 0; c < kChannels; ++c) {
      const std::int16_t* sums = tile + std::ptrdiff_t{c} * kLanes;
      if (transpose) {
        const hn::Rebind<std::uint8_t, Words> bytes;
        for (int i = 0; i < std::min(kWidth, width - x); ++i) {
          hn::StoreU(hn::DemoteTo(bytes, rounded(sums + i * kStep)), bytes,
                     work.into.row(work.first_channel + c, x + i) + y);
        }
        continue;
      }
      Vector pairs[kBlock];  // of neighbouring levels, so that one transpose moves both
      for (int i = 0; i < kBlock; ++i, sums += 2 * kStep)
        pairs[i] = hn::Or(level(sums), hn::ShiftLeft<8>(level(sums + kStep)));
      transpose_blocks(pairs);
      const hn::Repartition<std::uint8_t, Words> bytes;
      for (int r = 0; r < kBlock; ++r) {
        store_blocks(hn::BitCast(bytes, pairs[r]), bytes, rows[c][r] + x,
                     rows[c][r + kLanes - kBlock] + x);
      }
    }
  }
}

template <typename Sum>
constexpr std::array kColumnBlenders{blend_columns<Sum, 1>, blend_columns<Sum, 2>,
                                     blend_columns<Sum, 3>, blend_columns<Sum, 4>};

}  // namespace

void resample_vectors(const Resampling& work) {
  const Pixels& from = work.from;
  const int width = (work.across.end - work.across.begin) * from.channels;
  if (width < kLanes || work.across.count > kMostTapsAcross) {
    resample_reference(work);
    return;
  }
  const FixedTaps across(work.across, kMostBitsAcross);
  const FixedTaps down(work.down, kMostBitsDown);
  const auto finish =
      (across.is_wide ? kColumnBlenders<LongSum> : kColumnBlenders<ShortSum>)[from.channels - 1];
  const std::uint8_t* pixels = from.data + std::ptrdiff_t{work.across.begin} * from.channels;
  const Buffer strip(sizeof(Vector) * width);
  auto* columns = strip.as<std::int16_t>();
  for (int y = 0; y < work.down.outputs(); y += kLanes) {
    if (down.is_wide) {
      RowBlender<LongSum>(pixels, from.stride, down, y).fill(width, columns);
    } else {
      RowBlender<ShortSum>(pixels, from.stride, down, y).fill(width, columns);
    }
    finish(work, across, columns, y);
  }
}

#endif
}  // namespace feedline::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline {

HWY_EXPORT(resample_vectors);

void resample(const Resampling& work) { HWY_DYNAMIC_DISPATCH(resample_vectors)(work); }

}  // namespace feedline
#endif
