// A row of the result crosses the image at most once. Its middle, where every tap is inside, goes
// to the vector loops. Only the few pixels at its ends need the edge repeated.

#include "transform/kernels/warp.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <cstring>
#include <vector>

#include "transform/kernels/values.h"
#include "transform/kernels/warp_rows.h"

namespace feedline {
namespace {

int taps_of(Filter filter) {
  if (filter == Filter::kNearest) return 1;
  return filter == Filter::kBicubic ? 4 : 2;
}

// Pillow's, for a point `d` past the centre of a pixel.
std::array<double, 4> weights_at(double d, int taps) {
  if (taps == 2) return {1 - d, d};
  return {d * (d * (2 - d) - 1), 1 + d * d * (d - 2), d * (1 + d * (1 - d)), d * d * (d - 1)};
}

struct Run {
  int begin;
  int end;
};

// The first x of `run` for which a test that stays true once it is, holds.
template <typename Test>
int first_where(Run run, const Test& test) {
  if (run.begin >= run.end || test(run.begin)) return run.begin;
  if (!test(run.end - 1)) return run.end;
  int count = run.end - run.begin;
  for (; count > 1; count -= count / 2) run.begin += test(run.begin + count / 2) ? 0 : count / 2;
  return run.begin + 1;
}

// Where in `run` a coordinate that only rises, or only falls, is in [low, high).
template <typename Coordinate, typename Number>
Run where_between(Run run, const Coordinate& at, bool rises, Number low, Number high) {
  run.begin = first_where(run, [&](int x) { return rises ? at(x) >= low : at(x) < high; });
  run.end = first_where(run, [&](int x) { return rises ? !(at(x) < high) : !(at(x) >= low); });
  return run;
}

// Pillow finds the nearest pixel by steps in fixed point, which decides the ties.
class FixedMap {
 public:
  explicit FixedMap(const Affine& m)
      : shift_(m.xy == 0 && m.yx == 0 ? 28 : 16),
        x_{fixed(m.xx), fixed(m.xy), fixed(m.map_x(0.5, 0.5))},
        y_{fixed(m.yx), fixed(m.yy), fixed(m.map_y(0.5, 0.5))} {}

  Run inside(Run run, int y, Size whole) const {
    const auto within = [&](const Line& line, int size) {
      const auto at = [&](int x) { return line.at(x, y); };
      return where_between(run, at, line.across >= 0, Wide{0}, Wide{size} << shift_);
    };
    run = within(x_, whole.width);
    return within(y_, whole.height);
  }

  // From pixel (x, y) of the result on, which is inside, in an image that starts at `held`.
  FixedRay ray(int x, int y, Rect held) const {
    return {static_cast<std::int64_t>(x_.at(x, y)) - (std::int64_t{held.x} << shift_),
            static_cast<std::int64_t>(y_.at(x, y)) - (std::int64_t{held.y} << shift_), x_.across,
            y_.across, shift_};
  }

 private:
  using Wide = __int128_t;
  struct Line {
    std::int64_t across;
    std::int64_t down;
    std::int64_t start;
    Wide at(int x, int y) const { return Wide{across} * x + Wide{down} * y + start; }
  };

  std::int64_t fixed(double value) const {
    const double scaled = std::floor(std::ldexp(value, shift_) + 0.5);
    return std::isnan(scaled) ? -1 : static_cast<std::int64_t>(std::clamp(scaled, -0x1p61, 0x1p61));
  }

  int shift_;
  Line x_;
  Line y_;
};

// One warp of one part of the result. A Run is in the pixels of the whole result.
class Warper {
 public:
  Warper(const Warp& warp, std::span<const Pixels> layers, Size whole, Rect part, bool uses_vectors)
      : warp_(warp),
        layers_(layers),
        whole_(whole),
        part_(part),
        held_(warp.reach(whole, part)),
        taps_(taps_of(warp.filter)),
        fixed_(warp.backward),
        dtype_(layers[0].dtype),
        item_(item_size(dtype_)),
        uses_vectors_(uses_vectors && layers[0].bands().are_ordinary() &&
                      layers[0].stride * held_.height < INT_MAX),
        result_(part.size(), static_cast<int>(layers.size()) * layers[0].channels, dtype_) {}

  Planes run() && {
    for (int y = part_.y; y < part_.y + part_.height; ++y) make_row(y);
    return std::move(result_);
  }

 private:
  void make_row(int y) {
    const Run row{part_.x, part_.x + part_.width};
    const Run inside =
        taps_ == 1 ? fixed_.inside(row, y, whole_) : within(row, y, Rect::all_of(whole_), 0);
    for (int c = 0; c < result_.channels(); ++c) {
      fill_items(warp_.fill[c], dtype_, out(c, row.begin, y), inside.begin - row.begin);
      fill_items(warp_.fill[c], dtype_, out(c, inside.end, y), row.end - inside.end);
    }
    if (inside.begin == inside.end) return;
    if (taps_ == 1) {
      const FixedRay ray = fixed_.ray(inside.begin, y, held_);
      (uses_vectors_ ? pick_along : pick_along_reference)(layers_, ray, target(inside, y));
      return;
    }
    const Run middle = uses_vectors_ ? within(inside, y, held_, vector_margin(taps_))
                                     : Run{inside.end, inside.end};
    for (int x = inside.begin; x < middle.begin; ++x) filter_pixel(x, y);
    for (int x = middle.end; x < inside.end; ++x) filter_pixel(x, y);
    if (middle.begin == middle.end) return;
    const Affine& m = warp_.backward;
    const Ray ray{m.map_x(middle.begin + 0.5, y + 0.5) - held_.x,
                  m.map_y(middle.begin + 0.5, y + 0.5) - held_.y, m.xx, m.yx};
    filter_along(layers_, ray, taps_, target(middle, y));
  }

  Run within(Run run, int y, Rect box, double margin) const {
    const Affine& m = warp_.backward;
    const auto across = [&](int x) { return m.map_x(x + 0.5, y + 0.5); };
    const auto down = [&](int x) { return m.map_y(x + 0.5, y + 0.5); };
    run = where_between(run, across, m.xx >= 0, box.x + margin, box.x + box.width - margin);
    return where_between(run, down, m.yx >= 0, box.y + margin, box.y + box.height - margin);
  }

  std::uint8_t* out(int channel, int x, int y) const {
    return result_.row(channel, y - part_.y) + (x - part_.x) * item_;
  }

  RowTarget target(Run run, int y) const {
    return {out(0, run.begin, y), result_.stride() * result_.height(), run.end - run.begin};
  }

  struct Footprint {
    std::array<int, 4> places;
    std::array<double, 4> weights;
  };

  Footprint footprint(double at, int origin, int size) const {
    const double before = std::floor(at - 0.5);
    Footprint result{.weights = weights_at(at - 0.5 - before, taps_)};
    for (int k = 0; k < taps_; ++k) {
      result.places[k] =
          std::clamp(static_cast<int>(before) + 1 - taps_ / 2 + k - origin, 0, size - 1);
    }
    return result;
  }

  void filter_pixel(int x, int y) const {
    const Footprint across =
        footprint(warp_.backward.map_x(x + 0.5, y + 0.5), held_.x, held_.width);
    const Footprint down = footprint(warp_.backward.map_y(x + 0.5, y + 0.5), held_.y, held_.height);
    for (int c = 0; c < result_.channels(); ++c) {
      const Pixels& layer = layers_[layers_.size() == 1 ? 0 : c];
      const std::uint8_t* band = layer.data + (layers_.size() == 1 ? c * item_ : 0);
      double sum = 0;
      for (int j = 0; j < taps_; ++j) {
        for (int k = 0; k < taps_; ++k) {
          const double weight = down.weights[j] * across.weights[k];
          if (weight == 0) continue;  // or a NaN would spread
          const std::uint8_t* sample =
              band + down.places[j] * layer.stride + across.places[k] * item_ * layer.channels;
          double value = *sample;
          if (dtype_ != Dtype::kUint8) load_values(sample, dtype_, 1, {&value, 1});
          sum += weight * value;
        }
      }
      if (dtype_ == Dtype::kUint8) {
        // Pillow truncates; the nudge keeps a flat colour from slipping a level.
        *out(c, x, y) = static_cast<std::uint8_t>(std::clamp(sum + 0x1p-9, 0.0, 255.0));
      } else {
        store_values({&sum, 1}, dtype_, out(c, x, y), 1);
      }
    }
  }

  const Warp& warp_;
  std::span<const Pixels> layers_;
  Size whole_;
  Rect part_;
  Rect held_;
  int taps_;
  FixedMap fixed_;
  Dtype dtype_;
  std::size_t item_;
  bool uses_vectors_;
  Planes result_;
};

}  // namespace

Rect Warp::reach(Size whole, Rect part) const {
  const double left = part.x;
  const double top = part.y;
  const double right = left + part.width;
  const double bottom = top + part.height;
  // Steps in fixed point drift from the true line.
  const double margin = vector_margin(taps_of(filter)) + 1 + (right + bottom) * 0x1p-16;
  const auto extent = [&](std::initializer_list<double> corners, int size) {
    const auto [low, high] = std::minmax(corners);
    if (!(high - low < 0x1p32)) return std::pair{0, size};
    const double first = std::clamp(std::floor(low - margin), 0.0, size - 1.0);
    const double last = std::clamp<double>(std::ceil(high + margin), first + 1, size);
    return std::pair{static_cast<int>(first), static_cast<int>(last - first)};
  };
  const Affine& m = backward;
  const auto [x, width] = extent(
      {m.map_x(left, top), m.map_x(right, top), m.map_x(left, bottom), m.map_x(right, bottom)},
      whole.width);
  const auto [y, height] = extent(
      {m.map_y(left, top), m.map_y(right, top), m.map_y(left, bottom), m.map_y(right, bottom)},
      whole.height);
  return {x, y, width, height};
}

Planes Warp::apply(std::span<const Pixels> layers, Size whole, Rect part) const {
  return Warper(*this, layers, whole, part, true).run();
}

Planes Warp::apply_reference(std::span<const Pixels> layers, Size whole, Rect part) const {
  return Warper(*this, layers, whole, part, false).run();
}

}  // namespace feedline
