#include "transform/kernels/yuv.h"

#include <algorithm>
#include <cmath>

#include "transform/kernels/vectorised.h"

namespace feedline {
namespace {

constexpr int kFraction = 16;

struct Coefficients {
  int luma;
  int bias;
  int red_v;
  int green_u;
  int green_v;
  int blue_u;
};

FEEDLINE_VECTORISED void convert(std::uint8_t* __restrict first, std::uint8_t* __restrict second,
                                 std::uint8_t* __restrict third, std::size_t count,
                                 Coefficients k) {
  const auto level = [](int sum) {
    return static_cast<std::uint8_t>(std::min(std::max(sum >> kFraction, 0), 255));
  };
  for (std::size_t i = 0; i < count; ++i) {
    const int y = first[i] * k.luma + k.bias;
    const int u = second[i] - 128;
    const int v = third[i] - 128;
    first[i] = level(y + v * k.red_v);
    second[i] = level(y - u * k.green_u - v * k.green_v);
    third[i] = level(y + u * k.blue_u);
  }
}

FEEDLINE_VECTORISED void reduce_row(const std::uint16_t* in, int width, int shift,
                                    std::uint8_t* __restrict out) {
  for (int x = 0; x < width; ++x) out[x] = std::min((in[x] + (1 << (shift - 1))) >> shift, 255);
}

}  // namespace

void yuv_to_rgb(Planes& planes, YuvMatrix matrix) {
  const auto fixed = [](double value) {
    return static_cast<int>(std::lround(value * (1 << kFraction)));
  };
  const auto [red, blue, full_range] = matrix;
  const double green = 1 - red - blue;
  const double luma = full_range ? 1 : 255.0 / 219;
  const double chroma = full_range ? 2 : 2 * 255.0 / 224;
  convert(planes.row(0, 0), planes.row(1, 0), planes.row(2, 0), planes.stride() * planes.height(),
          {fixed(luma), fixed(0.5 - (full_range ? 0 : 16 * luma)), fixed(chroma * (1 - red)),
           fixed(chroma * (1 - blue) * blue / green), fixed(chroma * (1 - red) * red / green),
           fixed(chroma * (1 - blue))});
}

Planes to_eight_bits(const Pixels& plane, int bits) {
  Planes result(plane.size, 1);
  for (int y = 0; y < plane.size.height; ++y) {
    reduce_row(reinterpret_cast<const std::uint16_t*>(plane.data + y * plane.stride),
               plane.size.width, bits - 8, result.row(0, y));
  }
  return result;
}

}  // namespace feedline
