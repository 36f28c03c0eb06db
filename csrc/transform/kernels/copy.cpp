#include "transform/kernels/copy.h"

#include <cstring>

#include "transform/kernels/vectorised.h"

namespace feedline {
namespace {

FEEDLINE_VECTORISED void double_row(const std::uint8_t* in, std::ptrdiff_t count,
                                    std::uint8_t* __restrict out) {
  for (std::ptrdiff_t i = 0; i < count; ++i) out[2 * i] = out[2 * i + 1] = in[i];
}

bool takes_each(const std::vector<int>& samples, int times, int phase) {
  for (int i = 0; i < std::ssize(samples); ++i) {
    if (samples[i] != samples[0] + (i + phase) / times) return false;
  }
  return true;
}

}  // namespace

bool try_copying(const Resampling& work) {
  const std::vector<int>& across = work.across.first;
  const int width = work.across.outputs();
  if (work.from.channels != 1 || work.transpose || work.across.count != 1 || work.down.count != 1 ||
      width < 2) {
    return false;
  }
  const int phase = across[0] != across[1] ? 1 : 0;
  const bool is_plain = takes_each(across, 1, 0);
  if (!is_plain && !takes_each(across, 2, phase)) return false;
  for (int y = 0; y < work.down.outputs(); ++y) {
    const std::uint8_t* in = work.from.data + work.down.first[y] * work.from.stride;
    std::uint8_t* out = work.into.row(work.first_channel, y);
    if (is_plain) {
      std::memcpy(out, in + across[0], width);
    } else {
      double_row(in + across[phase], (width - phase) / 2, out + phase);
      out[0] = in[across[0]];
      out[width - 1] = in[across[width - 1]];
    }
  }
  return true;
}

}  // namespace feedline
