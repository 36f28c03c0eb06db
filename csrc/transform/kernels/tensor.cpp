#include "transform/kernels/tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "transform/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "transform/kernels/tensor.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::HWY_NAMESPACE {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

void write_tensor_vectors(const Planes& planes, const TensorFormat& format, std::uint8_t* out) {
  write_tensor_reference(planes, format, out);
}

#else
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 8>;
using Halves = hn::Rebind<std::uint16_t, Floats>;
using Bytes = hn::CappedTag<std::uint8_t, 32>;

// Level to value. The slope comes in two parts, the first so short that its product with a level
// is exact: with or without fused multiplies, plain scaling then gives exactly level / 255.
struct Scaling {
  Scaling() = default;
  Scaling(const TensorFormat& format, int channel) {
    const double slope = 1 / (format.white * format.deviation[channel]);
    high = std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(slope)) & ~0xFFU);
    low = static_cast<float>(slope - high);
    bias = static_cast<float>(format.value(0, channel));
  }

  float high = 0;
  float low = 0;
  float bias = 0;
};

template <Dtype kDtype>
HWY_INLINE auto convert(const std::uint8_t* levels, Scaling scaling) {
  if constexpr (kDtype == Dtype::kUint8) {
    return hn::LoadU(Bytes(), levels);
  } else {
    const Floats floats;
    const hn::Rebind<std::int32_t, Floats> integers;
    const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), levels);
    const auto x = hn::ConvertTo(floats, hn::PromoteTo(integers, bytes));
    const auto rest = hn::MulAdd(x, hn::Set(floats, scaling.low), hn::Set(floats, scaling.bias));
    const auto value = hn::MulAdd(x, hn::Set(floats, scaling.high), rest);
    if constexpr (kDtype == Dtype::kFloat32) {
      return value;
    } else if constexpr (kDtype == Dtype::kFloat16) {
      return hn::BitCast(Halves(), hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), value));
    } else {
      const hn::Rebind<std::uint32_t, Floats> words;
      const auto bits = hn::BitCast(words, value);
      const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
      const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, odd), hn::Set(words, 0x7FFF)));
      return hn::DemoteTo(Halves(), hn::BitCast(integers, rounded));
    }
  }
}

// Writes `kChannels` planes from `first` on, interleaved.
template <Dtype kDtype, int kChannels>
void write_planes(const Planes& planes, int first, const TensorFormat& format, std::uint8_t* out) {
  using Tag = hn::DFromV<decltype(convert<kDtype>(nullptr, {}))>;
  using Item = hn::TFromD<Tag>;
  constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag()));
  std::array<Scaling, kChannels> scalings;
  for (int c = 0; c < kChannels; ++c) scalings[c] = Scaling(format, first + c);
  const std::ptrdiff_t plane = planes.stride() * planes.height();
  const auto store = [&](const std::uint8_t* levels, Item* to) HWY_ATTR {
    const auto get = [&](int c)
                         HWY_ATTR { return convert<kDtype>(levels + c * plane, scalings[c]); };
    if constexpr (kChannels == 1) hn::StoreU(get(0), Tag(), to);
    if constexpr (kChannels == 2) hn::StoreInterleaved2(get(0), get(1), Tag(), to);
    if constexpr (kChannels == 3) hn::StoreInterleaved3(get(0), get(1), get(2), Tag(), to);
    if constexpr (kChannels == 4) hn::StoreInterleaved4(get(0), get(1), get(2), get(3), Tag(), to);
  };
  const std::ptrdiff_t width = planes.width();
  const int height = planes.height();
  auto* to = reinterpret_cast<Item*>(out);
  for (int y = 0; y < height; ++y, to += width * kChannels) {
    const std::uint8_t* row = planes.row(first, y);
    std::ptrdiff_t x = 0;
    for (; x + kLanes <= width; x += kLanes) store(row + x, to + x * kChannels);
    if (x == width) continue;
    std::array<Item, std::size_t{kLanes} * kChannels> tail;
    store(row + x, tail.data());
    std::memcpy(to + x * kChannels, tail.data(), (width - x) * kChannels * sizeof(Item));
  }
}

template <Dtype kDtype>
void write_as(const Planes& planes, const TensorFormat& format, std::uint8_t* out) {
  if (format.channels_last) {
    constexpr std::array kWriters{write_planes<kDtype, 1>, write_planes<kDtype, 2>,
                                  write_planes<kDtype, 3>, write_planes<kDtype, 4>};
    kWriters[planes.channels() - 1](planes, 0, format, out);
    return;
  }
  const std::size_t plane_bytes = format.spec(planes.size(), 1).bytes();
  for (int c = 0; c < planes.channels(); ++c) {
    write_planes<kDtype, 1>(planes, c, format, out + c * plane_bytes);
  }
}

}  // namespace

void write_tensor_vectors(const Planes& planes, const TensorFormat& format, std::uint8_t* out) {
  if (format.dtype == Dtype::kUint8) {
    write_as<Dtype::kUint8>(planes, format, out);
  } else if (format.dtype == Dtype::kFloat32) {
    write_as<Dtype::kFloat32>(planes, format, out);
  } else if (format.dtype == Dtype::kBfloat16) {
    write_as<Dtype::kBfloat16>(planes, format, out);
  } else if (HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64) {
    write_as<Dtype::kFloat16>(planes, format, out);
  } else {  // without an instruction for it, Highway truncates
    write_tensor_reference(planes, format, out);
  }
}

#endif

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace feedline::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline {

HWY_EXPORT(write_tensor_vectors);
HWY_EXPORT(target_name);

void write_tensor(const Planes& planes, const TensorFormat& format, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(write_tensor_vectors)(planes, format, out);
}

const char* simd_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace feedline
#endif
