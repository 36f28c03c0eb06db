#include "transform/view.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <utility>

#include "transform/kernels/copy.h"
#include "transform/kernels/pick.h"
#include "transform/kernels/values.h"
#include "transform/taps.h"

namespace feedline {
namespace {

void crop_axis(Axis& axis, int begin, int size) {
  axis.window_begin += axis.mirror_window ? axis.window_size - begin - size : begin;
  axis.window_size = size;
}

// What was the window becomes the box.
void resize_axis(Axis& axis, int to) {
  const int begin =
      axis.mirror_box ? axis.box_size - axis.window_begin - axis.window_size : axis.window_begin;
  axis = {axis.box_begin + begin,
          axis.window_size,
          axis.mirror_box != axis.mirror_window,
          to,
          0,
          to,
          false};
}

// The stored pixels [first, last) under the window and the filter's skirts.
std::pair<int, int> reach(const Axis& axis, Filter filter, int shrink) {
  const double scale = static_cast<double>(axis.box_size) / axis.resized;
  const double skirt =
      axis.resamples() ? filter_support(filter) * std::max(scale, 1.0) + shrink : 0;
  const int begin =
      axis.mirror_box ? axis.resized - axis.window_begin - axis.window_size : axis.window_begin;
  const double first = std::max(std::floor(begin * scale - skirt), 0.0);
  const double last =
      std::min<double>(std::ceil((begin + axis.window_size) * scale + skirt), axis.box_size);
  return {axis.box_begin + static_cast<int>(first), axis.box_begin + static_cast<int>(last)};
}

// The frames of a clip need the same ones again and again: one for luma, and one for chroma.
class RecentTaps {
 public:
  // Valid until the next call.
  const Taps& get(const Axis& axis, Filter filter, Grid grid, int samples) {
    const Key key{axis, filter, grid, samples};
    if (!newer_ || newer_->first != key) std::swap(newer_, older_);
    if (!newer_ || newer_->first != key) newer_.emplace(key, Taps(axis, filter, grid, samples));
    return newer_->second;
  }

 private:
  using Key = std::tuple<Axis, Filter, Grid, int>;

  std::optional<std::pair<Key, Taps>> newer_;
  std::optional<std::pair<Key, Taps>> older_;
};

}  // namespace

View View::whole(Size stored, Orientation orientation) {
  View view{Axis::whole(stored.width), Axis::whole(stored.height), orientation.transpose};
  if (orientation.flip_x) view.flip_horizontally();
  if (orientation.flip_y) view.flip_vertically();
  return view;
}

Size View::size() const {
  return transpose ? Size{y.window_size, x.window_size} : Size{x.window_size, y.window_size};
}

bool View::only_crops() const {
  return !resamples() && !transpose && x.mirror_box == x.mirror_window &&
         y.mirror_box == y.mirror_window;
}

void View::crop(Rect inside) {
  crop_axis(transpose ? y : x, inside.x, inside.width);
  crop_axis(transpose ? x : y, inside.y, inside.height);
}

void View::flip_horizontally() {
  Axis& axis = transpose ? y : x;
  axis.mirror_window = !axis.mirror_window;
}

void View::flip_vertically() {
  Axis& axis = transpose ? x : y;
  axis.mirror_window = !axis.mirror_window;
}

void View::resize(Size to, Filter with) {
  resize_axis(transpose ? y : x, to.width);
  resize_axis(transpose ? x : y, to.height);
  filter = with;
}

int View::allowed_shrink() const {
  if (filter == Filter::kNearest || filter == Filter::kLinear) return 1;
  // While twice the target size remains, the result is within 48 dB of a full decode's.
  // Lanczos is chosen for its sharpness, which the decoder's averaging would dull.
  const int remaining = filter == Filter::kLanczos ? 3 : 2;
  const int spare = std::min(x.box_size / x.resized, y.box_size / y.resized) / remaining;
  int shrink = 1;
  while (shrink < 8 && shrink * 2 <= spare) shrink *= 2;
  return shrink;
}

Rect View::region(int shrink) const {
  const auto [left, right] = reach(x, filter, shrink);
  const auto [top, bottom] = reach(y, filter, shrink);
  return {left, top, right - left, bottom - top};
}

void render(const View& view, const Pixels& pixels, Planes& into, int first_channel) {
  thread_local RecentTaps recent_across;
  thread_local RecentTaps recent_down;
  const Taps& across = recent_across.get(view.x, view.filter, pixels.x, pixels.size.width);
  const Taps& down = recent_down.get(view.y, view.filter, pixels.y, pixels.size.height);
  const Resampling work{pixels, across, down, view.transpose, into, first_channel};
  const bool is_ordinary = pixels.bands().are_ordinary();
  if (is_ordinary && try_copying(work)) return;
  if (across.count == 1 && down.count == 1 && !(is_ordinary && view.transpose)) return pick(work);
  is_ordinary ? resample(work) : resample_values(work);
}

}  // namespace feedline
