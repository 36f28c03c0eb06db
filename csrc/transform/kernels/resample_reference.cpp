#include <algorithm>
#include <vector>

#include "transform/kernels/resample.h"

namespace feedline {

void resample_reference(const Resampling& work) {
  const auto& [from, across, down, transpose, into, first_channel] = work;
  const std::ptrdiff_t channels = from.channels;
  std::vector<float> line((across.end - across.begin) * channels);
  for (int y = 0; y < down.outputs(); ++y) {
    std::ranges::fill(line, 0.0F);
    for (int k = 0; k < down.count; ++k) {
      const std::uint8_t* row =
          from.data + (down.first[y] + k) * from.stride + across.begin * channels;
      const float weight = down.weights[static_cast<std::size_t>(y) * down.count + k];
      for (std::size_t i = 0; i < line.size(); ++i) line[i] += weight * static_cast<float>(row[i]);
    }
    for (int x = 0; x < across.outputs(); ++x) {
      const float* weights = &across.weights[static_cast<std::size_t>(x) * across.count];
      for (int c = 0; c < channels; ++c) {
        const float* samples = &line[(across.first[x] - across.begin) * channels + c];
        float sum = 0.5F;
        for (int k = 0; k < across.count; ++k) sum += weights[k] * samples[k * channels];
        std::uint8_t* out = into.row(first_channel + c, transpose ? x : y) + (transpose ? y : x);
        *out = static_cast<std::uint8_t>(std::clamp(sum, 0.0F, 255.0F));
      }
    }
  }
}

}  // namespace feedline
