#pragma once

#include <cstdint>
#include <string>

namespace feedline {

struct Size {
  int width = 0;
  int height = 0;
  bool operator==(const Size&) const = default;
};

inline std::string describe(Size size) {
  return std::to_string(size.width) + "x" + std::to_string(size.height);
}

struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;
  bool operator==(const Rect&) const = default;

  static Rect all_of(Size size) { return {0, 0, size.width, size.height}; }
  Size size() const { return {width, height}; }
};

// Maps (x, y) to (xx * x + xy * y + x0, yx * x + yy * y + y0). Pixel i covers [i, i + 1).
struct Affine {
  double xx = 1;
  double xy = 0;
  double x0 = 0;
  double yx = 0;
  double yy = 1;
  double y0 = 0;

  constexpr double map_x(double x, double y) const { return xx * x + xy * y + x0; }
  constexpr double map_y(double x, double y) const { return yx * x + yy * y + y0; }

  constexpr Affine inverse() const {
    const double determinant = xx * yy - xy * yx;
    Affine result{yy / determinant, -xy / determinant, 0, -yx / determinant, xx / determinant, 0};
    const double x = result.map_x(x0, y0);
    const double y = result.map_y(x0, y0);
    result.x0 = -x;
    result.y0 = -y;
    return result;
  }
};

// Turns a stored picture upright: first swap its axes, then mirror the result.
struct Orientation {
  bool transpose = false;
  bool flip_x = false;
  bool flip_y = false;
  bool operator==(const Orientation&) const = default;

  // Values outside 1 to 8 mean upright.
  static constexpr Orientation from_exif(std::int64_t tag) {
    if (tag < 1 || tag > 8) return {};
    return {.transpose = tag >= 5,
            .flip_x = tag == 2 || tag == 3 || tag == 6 || tag == 7,
            .flip_y = tag == 3 || tag == 4 || tag == 7 || tag == 8};
  }

  constexpr Size upright(Size stored) const {
    return transpose ? Size{stored.height, stored.width} : stored;
  }
};

}  // namespace feedline
