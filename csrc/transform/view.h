#pragma once

#include <cstdint>

#include "transform/geometry.h"
#include "transform/pixels.h"

namespace feedline {

// kLinear is bilinear with no antialiasing, as OpenCV's. The others are Pillow's.
enum class Filter : std::uint8_t { kNearest, kBilinear, kBicubic, kLanczos, kLinear };

// One axis of a view: take a box of the picture, resize it, and keep a window of the result.
struct Axis {
  int box_begin = 0;
  int box_size = 0;
  bool mirror_box = false;
  int resized = 0;
  int window_begin = 0;
  int window_size = 0;
  bool mirror_window = false;

  static Axis whole(int size) { return {0, size, false, size, 0, size, false}; }
  bool operator==(const Axis&) const = default;
  bool resamples() const { return resized != box_size; }
};

// Any run of crops and flips with at most one resize among them, and the picture's orientation,
// done in one pass. `x` and `y` are the axes of the stored picture.
struct View {
  Axis x;
  Axis y;
  bool transpose = false;
  Filter filter = Filter::kBilinear;

  static View whole(Size stored, Orientation orientation = {});
  bool operator==(const View&) const = default;

  Size size() const;
  bool resamples() const { return x.resamples() || y.resamples(); }
  bool only_crops() const;

  // These take the view's own, upright coordinates.
  void crop(Rect inside);
  void flip_horizontally();
  void flip_vertically();
  // Only for a view that does not resample yet.
  void resize(Size to, Filter with);

  // The largest of 1, 2, 4 and 8 by which a decoder may shrink the picture with no visible loss.
  int allowed_shrink() const;
  // The stored pixels that rendering reads, also when it is given a picture shrunk by `shrink`.
  Rect region(int shrink = 1) const;
};

// Renders `pixels` into as many planes of `into`, from `first_channel` on. `into` has view.size().
// Rendering Y, U and V one by one, each with its own grid, gives three full-size planes.
void render(const View& view, const Pixels& pixels, Planes& into, int first_channel = 0);

}  // namespace feedline
