// Sixteen bytes of a row come from a few neighbouring vectors of the source, so each is a few byte
// shuffles, which are worked out once for all rows.

#include "transform/kernels/pick.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "transform/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "transform/kernels/pick.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::HWY_NAMESPACE {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

void pick_vectors(const Resampling& work) { pick_reference(work); }

#else
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr int kLanes = 16;
constexpr int kMostLoads = 10;
constexpr std::uint8_t kUnused = 0x80;

// Output vector i is the union over k < loads of the source's bytes from starts[i * loads + k],
// shuffled by that entry's kLanes `orders`.
struct Shuffles {
  int loads = 0;
  std::vector<int> starts;
  std::vector<std::uint8_t> orders;
};

// It has no loads if the samples lie too far apart.
Shuffles shuffles_for(const Resampling& work, int channel, int row_bytes) {
  const auto item = static_cast<int>(item_size(work.from.dtype));
  std::vector<int> bytes;
  bytes.reserve(work.across.first.size() * item + kLanes);
  for (const int pixel : work.across.first) {
    for (int b = 0; b < item; ++b)
      bytes.push_back((pixel * work.from.channels + channel) * item + b);
  }
  bytes.resize((bytes.size() + kLanes - 1) / kLanes * kLanes, bytes.back());
  std::vector<int> lowest;
  int loads = 0;
  for (auto at = bytes.begin(); at != bytes.end(); at += kLanes) {
    const auto [low, high] = std::minmax_element(at, at + kLanes);
    lowest.push_back(*low);
    loads = std::max(loads, (*high - *low) / kLanes + 1);
  }
  if (loads > kMostLoads) return {};
  Shuffles result{loads, {}, std::vector<std::uint8_t>(bytes.size() * loads, kUnused)};
  for (const int low : lowest) {
    for (int k = 0; k < loads; ++k) {
      result.starts.push_back(std::min(low + k * kLanes, row_bytes - kLanes));
    }
  }
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const std::size_t entry = i / kLanes * loads + (bytes[i] - lowest[i / kLanes]) / kLanes;
    result.orders[entry * kLanes + i % kLanes] = bytes[i] - result.starts[entry];
  }
  return result;
}

// With kLoads of zero, their number is known only now.
template <int kLoads>
void shuffle_row(const std::uint8_t* row, const Shuffles& shuffles, std::uint8_t* out) {
  const hn::Full128<std::uint8_t> tag;
  const int loads = kLoads > 0 ? kLoads : shuffles.loads;
  const std::uint8_t* order = shuffles.orders.data();
  const int* start = shuffles.starts.data();
  for (const int* end = start + shuffles.starts.size(); start != end; out += kLanes) {
    auto picked = hn::Zero(tag);
    for (int k = 0; k < loads; ++k, ++start, order += kLanes) {
      picked = hn::Or(picked,
                      hn::TableLookupBytesOr0(hn::LoadU(tag, row + *start), hn::LoadU(tag, order)));
    }
    hn::Store(picked, tag, out);
  }
}

}  // namespace

void pick_vectors(const Resampling& work) {
  const Pixels& from = work.from;
  const std::size_t row_bytes = from.size.width * from.bands().bytes();
  if (work.transpose || row_bytes < kLanes || row_bytes > (1U << 30)) return pick_reference(work);
  std::vector<Shuffles> channels;
  for (int c = 0; c < from.channels; ++c) {
    channels.push_back(shuffles_for(work, c, static_cast<int>(row_bytes)));
    if (channels.back().loads == 0) return pick_reference(work);
  }
  const std::size_t out_bytes = work.across.outputs() * item_size(from.dtype);
  for (int y = 0; y < work.down.outputs(); ++y) {
    const std::uint8_t* row = from.data + work.down.first[y] * from.stride;
    for (int c = 0; const Shuffles& shuffles : channels) {
      std::uint8_t* out = work.into.row(work.first_channel + c++, y);
      if (y > 0 && work.down.first[y] == work.down.first[y - 1]) {
        std::memcpy(out, out - work.into.stride(), out_bytes);
      } else if (shuffles.loads == 1) {
        shuffle_row<1>(row, shuffles, out);
      } else if (shuffles.loads == 3) {
        shuffle_row<3>(row, shuffles, out);
      } else {
        shuffle_row<0>(row, shuffles, out);
      }
    }
  }
}

#endif
}  // namespace feedline::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline {
namespace {

template <std::size_t kItem>
void pick_items(const Resampling& work) {
  const auto& [from, across, down, transpose, into, first_channel] = work;
  const std::size_t pixel = kItem * from.channels;
  const std::ptrdiff_t step = transpose ? into.stride() : kItem;
  for (int y = 0; y < down.outputs(); ++y) {
    for (int c = 0; c < from.channels; ++c) {
      const std::uint8_t* row = from.data + down.first[y] * from.stride + c * kItem;
      std::uint8_t* out =
          transpose ? into.row(first_channel + c, 0) + y * kItem : into.row(first_channel + c, y);
      for (const int x : across.first) {
        std::memcpy(out, row + x * pixel, kItem);
        out += step;
      }
    }
  }
}

}  // namespace

HWY_EXPORT(pick_vectors);

void pick(const Resampling& work) { HWY_DYNAMIC_DISPATCH(pick_vectors)(work); }

void pick_reference(const Resampling& work) {
  const std::size_t item = item_size(work.from.dtype);
  if (item == 1) pick_items<1>(work);
  if (item == 2) pick_items<2>(work);
  if (item == 4) pick_items<4>(work);
  if (item == 8) pick_items<8>(work);
}

}  // namespace feedline
#endif
