#include "transform/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace feedline {
namespace {

// sinc(x) sinc(x / 3), with the first sine taken from the second by the triple-angle formula.
double lanczos(double x) {
  if (x >= 3) return 0;
  if (x < 1e-6) return 1;
  const auto angle = static_cast<float>(x * std::numbers::pi / 3);
  const double sine = std::sin(angle);
  return sine * sine * (3 - 4 * sine * sine) / (3.0 * angle * angle);
}

double filter_weight(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (filter == Filter::kLanczos) return lanczos(x);
  if (filter != Filter::kBicubic) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// The position, among the resized pixels, of the window's pixel `output`.
int resized_index(const Axis& axis, int output) {
  return axis.window_begin + (axis.mirror_window ? axis.window_size - 1 - output : output);
}

void pick_nearest(const Axis& axis, Grid grid, int samples, Taps& taps) {
  const double scale = static_cast<double>(axis.box_size) / axis.resized;
  // Pillow adds the step up, and its rounding errors decide ties.
  double position = scale / 2;
  for (int i = 0; i < axis.window_begin; ++i) position += scale;
  for (int i = 0; i < axis.window_size; ++i, position += scale) {
    const int inside = std::min(static_cast<int>(position), axis.box_size - 1);
    const int pixel = axis.box_begin + (axis.mirror_box ? axis.box_size - 1 - inside : inside);
    const auto sample = static_cast<int>(std::floor((pixel + 0.5 - grid.origin) / grid.step));
    taps.first[axis.mirror_window ? axis.window_size - 1 - i : i] =
        std::clamp(sample, 0, samples - 1);
  }
  taps.weights.assign(taps.first.size(), 1);
}

void weigh(const Axis& axis, Filter filter, Grid grid, int samples, Taps& taps) {
  const double box_begin = (axis.box_begin - grid.origin) / grid.step;
  const double box_size = axis.box_size / grid.step;
  const double scale = box_size / axis.resized;
  const double width = filter == Filter::kLinear ? 1 : std::max(scale, 1.0);
  const double support = filter_support(filter) * width;
  const int lowest = std::clamp(static_cast<int>(std::floor(box_begin)), 0, samples - 1);
  const int limit =
      std::clamp(static_cast<int>(std::ceil(box_begin + box_size)), lowest + 1, samples);
  taps.count = std::min(static_cast<int>(std::ceil(2 * support)), limit - lowest);
  taps.weights.resize(taps.first.size() * taps.count);

  const double per_width = 1 / width;
  for (int i = 0; i < axis.window_size; ++i) {
    const int index = resized_index(axis, i);
    const double centre =
        box_begin + ((axis.mirror_box ? axis.resized - 1 - index : index) + 0.5) * scale;
    const int first = std::clamp(static_cast<int>(std::floor(centre - support + 0.5)), lowest,
                                 limit - taps.count);
    taps.first[i] = first;
    float* weights = &taps.weights[static_cast<std::size_t>(i) * taps.count];
    float total = 0;
    for (int k = 0; k < taps.count; ++k) {
      weights[k] =
          static_cast<float>(filter_weight(filter, (first + k + 0.5 - centre) * per_width));
      total += weights[k];
    }
    if (total <= 0) {  // the centre is off the samples, as at the edge of a chroma plane
      total += 1;
      weights[centre < first + 0.5 ? 0 : taps.count - 1] += 1;
    }
    const float per_total = 1 / total;
    for (int k = 0; k < taps.count; ++k) weights[k] *= per_total;
  }
}

}  // namespace

Taps::Taps(const Axis& axis, Filter filter, Grid grid, int samples) : first(axis.window_size) {
  if (filter == Filter::kNearest || !axis.resamples()) {
    pick_nearest(axis, grid, samples, *this);
  } else {
    weigh(axis, filter, grid, samples, *this);
  }
  begin = std::min(first.front(), first.back());
  end = std::max(first.front(), first.back()) + count;
}

}  // namespace feedline
