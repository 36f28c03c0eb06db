#include "image/jpeg/stuffing.h"

#include "transform/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/jpeg/stuffing.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::jpeg::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void copy_vectors(const std::uint8_t*& from, const std::uint8_t* end, std::uint8_t*& to) {
  const hn::ScalableTag<std::uint8_t> tag;
  const auto lanes = static_cast<std::ptrdiff_t>(hn::Lanes(tag));
  const std::uint8_t* in = from;
  std::uint8_t* out = to;
  while (in < end) {
    if (end - in >= lanes) [[likely]] {
      const auto bytes = hn::LoadU(tag, in);
      hn::StoreU(bytes, tag, out);
      const std::ptrdiff_t found = hn::FindFirstTrue(tag, hn::Eq(bytes, hn::Set(tag, 0xFF)));
      if (found < 0) [[likely]] {
        in += lanes;
        out += lanes;
        continue;
      }
      in += found;
      out += found;
    }
    const bool is_stuffed = *in == 0xFF;
    if (is_stuffed && (in + 1 == end || in[1] != 0)) break;
    *out++ = *in;
    in += is_stuffed ? 2 : 1;
  }
  from = in;
  to = out;
}

}  // namespace feedline::jpeg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::jpeg {

HWY_EXPORT(copy_vectors);

void copy_until_marker(const std::uint8_t*& in, const std::uint8_t* end, std::uint8_t*& out) {
  HWY_DYNAMIC_DISPATCH(copy_vectors)(in, end, out);
}

}  // namespace feedline::jpeg
#endif
