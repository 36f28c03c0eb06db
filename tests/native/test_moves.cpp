// The kernels that move samples, beside their references.

#include <algorithm>
#include <cmath>
#include <vector>

#include "each_target.h"
#include "transform/kernels/pick.h"
#include "transform/kernels/warp.h"

namespace feedline {
namespace {

int up_to(int most, Random& random) { return 1 + static_cast<int>(random.below(most)); }

Rect part_of(Size whole, Random& random) {
  const Size part{up_to(whole.width, random), up_to(whole.height, random)};
  return {up_to(whole.width - part.width + 1, random) - 1,
          up_to(whole.height - part.height + 1, random) - 1, part.width, part.height};
}

// Exactly sized, so that a sanitizer sees any read past the end.
struct Noise {
  Noise(Size size, Bands bands, Random& random) : bytes(bands.bytes() * size.width * size.height) {
    std::ranges::generate(bytes, [&] { return random.bits(); });
    const auto stride = static_cast<std::ptrdiff_t>(bands.bytes() * size.width);
    pixels = {bytes.data(), stride, size, bands.count, {}, {}, bands.dtype};
  }

  std::vector<std::uint8_t> bytes;
  Pixels pixels;
};

int largest_difference(const Planes& a, const Planes& b) {
  int largest = 0;
  for (int c = 0; c < a.channels(); ++c) {
    for (int y = 0; y < a.height(); ++y) {
      for (std::size_t x = 0; x < a.width() * item_size(a.dtype()); ++x) {
        largest = std::max(largest, std::abs(a.row(c, y)[x] - b.row(c, y)[x]));
      }
    }
  }
  return largest;
}

TEST_CASE("pick matches its reference") {
  for_each_target([](Random& random) {
    const std::array types{Dtype::kUint8, Dtype::kUint16, Dtype::kFloat32, Dtype::kInt64};
    const Size size{up_to(200, random), up_to(9, random)};
    const Bands bands{up_to(random.chance(0.8) ? 4 : 14, random), types[random.below(4)]};
    const Noise input(size, bands, random);
    View view = View::whole(size, Orientation::from_exif(up_to(8, random)));
    view.crop(part_of(view.size(), random));
    if (random.chance(0.6)) view.resize({up_to(150, random), up_to(20, random)}, Filter::kNearest);
    const Taps across(view.x, Filter::kNearest, {}, size.width);
    const Taps down(view.y, Filter::kNearest, {}, size.height);
    Planes ours(view.size(), bands.count, bands.dtype);
    Planes reference(view.size(), bands.count, bands.dtype);
    pick({input.pixels, across, down, view.transpose, ours, 0});
    pick_reference({input.pixels, across, down, view.transpose, reference, 0});
    REQUIRE(largest_difference(ours, reference) == 0);
  });
}

TEST_CASE("a warp matches its reference") {
  for_each_target([](Random& random) {
    const Size whole{up_to(300, random), up_to(60, random)};
    const int channels = up_to(4, random);
    const double angle = random.chance(0.3) ? 0 : random.uniform(-4, 4);
    const double scale = random.chance(0.3) ? 1 : std::exp(2 * random.normal());
    const double cosine = scale * std::cos(angle);
    const double sine = scale * std::sin(angle);
    const Warp warp{{cosine, sine, std::round(random.uniform(-40, 90)) / 2, -sine, cosine,
                     random.uniform(-9, 30)},
                    {up_to(300, random), up_to(40, random)},
                    static_cast<Filter>(random.below(3)),
                    Fill(channels, 7)};
    const Rect part = part_of(warp.size, random);
    const bool is_planar = random.chance(0.5);
    std::vector<Noise> inputs;
    inputs.reserve(channels);
    std::vector<Pixels> layers;
    for (int i = 0; i < (is_planar ? channels : 1); ++i) {
      layers.push_back(
          inputs
              .emplace_back(warp.reach(whole, part).size(), Bands{is_planar ? 1 : channels}, random)
              .pixels);
    }
    REQUIRE(largest_difference(warp.apply(layers, whole, part),
                               warp.apply_reference(layers, whole, part)) <=
            (warp.filter == Filter::kNearest ? 0 : 1));
  });
}

}  // namespace
}  // namespace feedline
