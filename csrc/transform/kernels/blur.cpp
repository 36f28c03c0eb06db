#include "transform/kernels/blur.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "transform/kernels/border.h"
#include "transform/kernels/vectorised.h"

namespace feedline {
namespace {

// The centre's weight and those on one side, without the tail that cannot move a level.
std::vector<float> half_kernel(int size, double sigma) {
  constexpr double kNegligible = 1e-4;
  std::vector<float> weights;
  float total = -1;
  for (int k = 0; k <= size / 2; ++k) {
    const double weight = std::exp(-0.5 * (k / sigma) * (k / sigma));
    if (weight < kNegligible) break;
    weights.push_back(static_cast<float>(weight));
    total += 2 * weights.back();
  }
  for (float& weight : weights) weight /= total;
  weights[0] /= 2;  // the centre is paired with itself
  return weights;
}

template <typename Sample>
inline void add_pairs(const Sample* a, const Sample* b, float weight, int width,
                      float* __restrict sums) {
  for (int x = 0; x < width; ++x) sums[x] += weight * static_cast<float>(a[x] + b[x]);
}

FEEDLINE_VECTORISED void blur_plane(const Planes& from, int channel,
                                    const std::vector<float>& across,
                                    const std::vector<float>& down, Planes& into) {
  const int width = from.width();
  const int height = from.height();
  const int reach = static_cast<int>(across.size()) - 1;
  std::vector<float> padded(width + 2 * reach);
  std::vector<float> sums(width);
  float* line = padded.data() + reach;
  for (int y = 0; y < height; ++y) {
    std::fill_n(line, width, 0.0F);
    for (int k = 0; k < std::ssize(down); ++k) {
      add_pairs(from.row(channel, border_index(y - k, height, Border::kReflect)),
                from.row(channel, border_index(y + k, height, Border::kReflect)), down[k], width,
                line);
    }
    for (int k = 1; k <= reach; ++k) {
      line[-k] = line[border_index(-k, width, Border::kReflect)];
      line[width - 1 + k] = line[border_index(width - 1 + k, width, Border::kReflect)];
    }
    std::ranges::fill(sums, 0.5F);
    for (int k = 0; k <= reach; ++k) add_pairs(line - k, line + k, across[k], width, sums.data());
    const float* sum = sums.data();
    std::uint8_t* __restrict out = into.row(channel, y);
    for (int x = 0; x < width; ++x) out[x] = static_cast<std::uint8_t>(static_cast<int>(sum[x]));
  }
}

}  // namespace

void gaussian_blur(Planes& planes, Size kernel, double sigma) {
  const std::vector<float> across = half_kernel(kernel.width, sigma);
  const std::vector<float> down = half_kernel(kernel.height, sigma);
  Planes blurred(planes.size(), planes.channels());
  for (int c = 0; c < planes.channels(); ++c) blur_plane(planes, c, across, down, blurred);
  planes = std::move(blurred);
}

}  // namespace feedline
