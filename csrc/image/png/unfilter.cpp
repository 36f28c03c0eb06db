#include "image/png/unfilter.h"

#include <array>

#include "transform/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/png/unfilter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::png::HWY_NAMESPACE {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

void unfilter_vectors(const Unfiltering& work) { unfilter_reference(work); }

#else
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Bytes = hn::Full128<std::uint8_t>;
using Vector = hn::Vec<Bytes>;
constexpr int kLanes = 16;

// The lanes that lie inside a row, if the first is at its byte `x`.
HWY_INLINE hn::Mask<Bytes> inside_row(std::ptrdiff_t x, std::ptrdiff_t bytes) {
  const auto before = [x](std::ptrdiff_t end) HWY_ATTR {
    return hn::FirstN(Bytes(), std::clamp<std::ptrdiff_t>(end - x, 0, kLanes));
  };
  return hn::AndNot(before(0), before(bytes));
}

// Writes the other lanes back as they are.
HWY_INLINE void store_where(hn::Mask<Bytes> mask, Vector value, std::uint8_t* to) {
  hn::StoreU(hn::IfThenElse(mask, value, hn::LoadU(Bytes(), to)), Bytes(), to);
}

void add_row_above(std::uint8_t* row, const std::uint8_t* above, std::ptrdiff_t bytes) {
  const Bytes d;
  std::ptrdiff_t x = 0;
  for (; x + kLanes <= bytes; x += kLanes)
    hn::StoreU(hn::Add(hn::LoadU(d, row + x), hn::LoadU(d, above + x)), d, row + x);
  for (; x < bytes; ++x) row[x] += above[x];
}

// Each lane plus those at every multiple of kStep below it.
template <int kStep>
HWY_INLINE Vector running_sums(Vector v) {
  if constexpr (kStep >= kLanes) {
    return v;
  } else {
    return running_sums<2 * kStep>(hn::Add(v, hn::ShiftLeftBytes<kStep>(Bytes(), v)));
  }
}

template <int kPixel>
void add_left_pixels(std::uint8_t* row, std::ptrdiff_t bytes) {
  const Bytes d;
  static constexpr auto kLastPixel = [] {
    std::array<std::uint8_t, kLanes> lanes{};
    for (int i = 0; i < kLanes; ++i) lanes[i] = kLanes - kPixel + i % kPixel;
    return lanes;
  }();
  const Vector last_pixel = hn::LoadU(d, kLastPixel.data());
  Vector done = hn::Zero(d);
  std::ptrdiff_t x = 0;
  for (; x + kLanes <= bytes; x += kLanes) {
    done = hn::Add(running_sums<kPixel>(hn::LoadU(d, row + x)),
                   hn::TableLookupBytes(done, last_pixel));
    hn::StoreU(done, d, row + x);
  }
  for (x = std::max<std::ptrdiff_t>(x, kPixel); x < bytes; ++x) row[x] += row[x - kPixel];
}

// The estimate left + up - corner is as far from the higher of left and up as the corner is above
// the lower, and the other way round. So the choice needs no more than eight bits.
HWY_INLINE Vector paeth(Vector left, Vector up, Vector corner) {
  const Vector low = hn::Min(left, up);
  const Vector high = hn::Max(left, up);
  const Vector to_high = hn::SaturatedSub(corner, low);
  const Vector to_low = hn::SaturatedSub(high, corner);
  const auto is_at_most_half = [](Vector a, Vector b) HWY_ATTR {
    return hn::Eq(hn::Min(a, hn::SaturatedSub(b, a)), a);
  };
  return hn::IfThenElse(is_at_most_half(to_high, to_low), high,
                        hn::IfThenElse(is_at_most_half(to_low, to_high), low, corner));
}

HWY_INLINE Vector average(Vector a, Vector b) {
  return hn::Not(hn::AverageRound(hn::Not(a), hn::Not(b)));
}

HWY_INLINE void transpose(Vector (&tile)[kLanes]) {
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Vector mixed[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(Bytes(), tile[i], tile[i + kLanes / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(Bytes(), tile[i], tile[i + kLanes / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) tile[i] = mixed[i];
  }
}

// Average and Paeth need the pixel to the left, so a row cannot be vectorised along itself. Here
// each lane has a row of its own, with any filter, and runs one pixel behind the row above it.
// The top row is in the last lane.
template <int kPixel>
void unfilter_band(const Rows& rows, int top, int count, std::ptrdiff_t bytes) {
  const Bytes d;
  std::array<std::uint8_t, kLanes> filters{};
  for (int i = 0; i < count; ++i)
    filters[kLanes - 1 - i] = static_cast<std::uint8_t>(rows.filter(top + i));
  const auto has = [&](RowFilter filter) HWY_ATTR {
    return hn::Eq(hn::LoadU(d, filters.data()), hn::Set(d, static_cast<std::uint8_t>(filter)));
  };
  // With zeros for the neighbours that they ignore, None, Sub and Up are Paeth too.
  const auto averages = has(RowFilter::kAverage);
  const auto uses_corner = has(RowFilter::kPaeth);
  const auto uses_left = hn::Or(has(RowFilter::kSub), uses_corner);
  const auto uses_up = hn::Or(has(RowFilter::kUp), uses_corner);

  std::uint8_t* const first = rows.row(top);
  const std::uint8_t* const above = rows.row(top - 1);
  const std::ptrdiff_t step = rows.stride() - kPixel;
  const int lag = (count - 1) * kPixel;
  // For each byte of a pixel. Left of the image all is zero, and stays so.
  Vector lefts[kPixel];
  Vector corners[kPixel];
  for (int i = 0; i < kPixel; ++i) lefts[i] = corners[i] = hn::Zero(d);

  for (std::ptrdiff_t x = 0; x < bytes + lag; x += kLanes) {
    const bool is_inside = count == kLanes && x >= lag && x + kLanes <= bytes;
    Vector tile[kLanes];
    if (is_inside) {
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) tile[kLanes - 1 - i] = hn::LoadU(d, first + i * step + x);
    } else {
      for (int i = 0; i < kLanes; ++i) {
        tile[kLanes - 1 - i] = i < count ? hn::IfThenElseZero(inside_row(x - i * kPixel, bytes),
                                                              hn::LoadU(d, first + i * step + x))
                                         : hn::Zero(d);
      }
    }
    transpose(tile);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      const Vector left = lefts[0];
      const Vector up = hn::CombineShiftRightBytes<1>(d, hn::LoadU(d, above + x + i), left);
      const Vector nearest =
          paeth(hn::IfThenElseZero(uses_left, left), hn::IfThenElseZero(uses_up, up),
                hn::IfThenElseZero(uses_corner, corners[0]));
      tile[i] = hn::Add(tile[i], hn::IfThenElse(averages, average(left, up), nearest));
#pragma GCC unroll 8
      for (int k = 1; k < kPixel; ++k) {
        lefts[k - 1] = lefts[k];
        corners[k - 1] = corners[k];
      }
      lefts[kPixel - 1] = tile[i];
      corners[kPixel - 1] = up;
    }
    transpose(tile);
    if (is_inside) {
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) hn::StoreU(tile[kLanes - 1 - i], d, first + i * step + x);
    } else {
      for (int i = 0; i < count; ++i)
        store_where(inside_row(x - i * kPixel, bytes), tile[kLanes - 1 - i], first + i * step + x);
    }
  }
}

template <int kPixel>
void unfilter_rows(const Unfiltering& work) {
  const Rows& rows = work.rows;
  for (int y = work.top; y < work.bottom;) {
    const RowFilter filter = rows.filter(y);
    const int count = filter < RowFilter::kAverage ? 1 : std::min(kLanes, work.bottom - y);
    if (filter == RowFilter::kSub) add_left_pixels<kPixel>(rows.row(y), work.bytes);
    if (filter == RowFilter::kUp) add_row_above(rows.row(y), rows.row(y - 1), work.bytes);
    if (filter >= RowFilter::kAverage) unfilter_band<kPixel>(rows, y, count, work.bytes);
    y += count;
  }
}

}  // namespace

void unfilter_vectors(const Unfiltering& work) {
  if (work.pixel_bytes == 1) unfilter_rows<1>(work);
  if (work.pixel_bytes == 2) unfilter_rows<2>(work);
  if (work.pixel_bytes == 3) unfilter_rows<3>(work);
  if (work.pixel_bytes == 4) unfilter_rows<4>(work);
  if (work.pixel_bytes == 6) unfilter_rows<6>(work);
  if (work.pixel_bytes == 8) unfilter_rows<8>(work);
}

#endif
}  // namespace feedline::png::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::png {

HWY_EXPORT(unfilter_vectors);

void unfilter(const Unfiltering& work) { HWY_DYNAMIC_DISPATCH(unfilter_vectors)(work); }

}  // namespace feedline::png
#endif
