// Runs each vector kernel beside its reference, for every instruction set that this processor has.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

#include "core/random.h"
#include "each_target.h"
#include "transform/kernels/resample.h"
#include "transform/kernels/tensor.h"

namespace feedline {
namespace {

int up_to(int most, Random& random) { return 1 + static_cast<int>(random.below(most)); }

void crop_at_random(View& view, Random& random) {
  const Size whole = view.size();
  const Size part{up_to(whole.width, random), up_to(whole.height, random)};
  view.crop({up_to(whole.width - part.width + 1, random) - 1,
             up_to(whole.height - part.height + 1, random) - 1, part.width, part.height});
}

int largest_difference(const Planes& a, const Planes& b) {
  int largest = 0;
  for (int c = 0; c < a.channels(); ++c) {
    for (int y = 0; y < a.height(); ++y) {
      for (int x = 0; x < a.width(); ++x)
        largest = std::max(largest, std::abs(a.row(c, y)[x] - b.row(c, y)[x]));
    }
  }
  return largest;
}

TEST_CASE("resample matches its reference") {
  for_each_target([](Random& random) {
    const Size size{up_to(200, random), up_to(120, random)};
    const int channels = up_to(4, random);
    const bool is_flat = random.chance(0.2);
    // Exactly sized, so that a sanitizer sees any read past the end.
    std::vector<std::uint8_t> input(std::size_t{1} * size.width * size.height * channels,
                                    random.bits());
    if (!is_flat) std::ranges::generate(input, [&] { return random.bits(); });
    const Pixels pixels{input.data(), std::ptrdiff_t{size.width} * channels, size, channels};
    View view = View::whole(size, Orientation::from_exif(up_to(8, random)));
    crop_at_random(view, random);
    if (random.chance(0.8))
      view.resize({up_to(90, random), up_to(90, random)}, static_cast<Filter>(random.below(3)));
    crop_at_random(view, random);

    const Taps across(view.x, view.filter, {}, size.width);
    const Taps down(view.y, view.filter, {}, size.height);
    Planes ours(view.size(), channels + 1);
    Planes reference(view.size(), channels + 1);
    for (Planes* planes : {&ours, &reference}) {  // the last plane is a guard
      std::memset(planes->row(channels, 0), 0xA5, planes->stride() * planes->height());
    }
    resample({pixels, across, down, view.transpose, ours, 0});
    resample_reference({pixels, across, down, view.transpose, reference, 0});
    const bool is_exact = is_flat || (across.count == 1 && down.count == 1);
    REQUIRE(largest_difference(ours, reference) <= (is_exact ? 0 : 1));
  });
}

// With Lanczos's lobes, whatever the filter: its taps then go beyond 0..1 by more than any other's.
Taps with_lobes(Taps taps) {
  for (std::size_t at = 0; at < taps.weights.size() && taps.count > 6; at += taps.count) {
    const std::span weights(&taps.weights[at], taps.count);
    for (int k = 0; k < taps.count; ++k) {
      const double x = ((k + 0.49) / taps.count - 0.5) * 6 * std::numbers::pi;
      weights[k] = static_cast<float>(std::sin(x) * std::sin(x / 3) / (x * x));
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (float& weight : weights) weight = static_cast<float>(weight / total);
  }
  return taps;
}

TEST_CASE("wide filters match the reference, on noise and on hard edges") {
  for_each_target([](Random& random) {
    const int longer = up_to(random.chance(0.1) ? 3000 : 500, random);
    const int shorter = up_to(20'000 / std::max(longer, 100), random);
    const Size size = random.chance(0.5) ? Size{longer, shorter} : Size{shorter, longer};
    const int channels = up_to(4, random);
    const std::int64_t kind = random.below(3);  // flat, noise, or black and white squares
    const int side = up_to(1 << random.below(7), random);
    std::vector<std::uint8_t> input(std::size_t{1} * size.width * size.height * channels,
                                    random.bits());
    for (int i = 0; i < std::ssize(input) && kind > 0; ++i) {
      const int square = i / channels % size.width / side + i / channels / size.width / side;
      input[i] = kind == 1 ? random.bits() : square % 2 * 255;
    }
    const Pixels pixels{input.data(), std::ptrdiff_t{size.width} * channels, size, channels};
    View view = View::whole(size, Orientation::from_exif(up_to(8, random)));
    view.resize({up_to(40, random), up_to(40, random)},
                random.chance(0.3) ? Filter::kBilinear : Filter::kBicubic);
    Taps across(view.x, view.filter, {}, size.width);
    Taps down(view.y, view.filter, {}, size.height);
    if (random.chance(0.5)) {
      across = with_lobes(across);
      down = with_lobes(down);
    }
    Planes ours(view.size(), channels);
    Planes reference(view.size(), channels);
    resample({pixels, across, down, view.transpose, ours, 0});
    resample_reference({pixels, across, down, view.transpose, reference, 0});
    INFO(across.count, " by ", down.count, " taps");
    REQUIRE(largest_difference(ours, reference) <= (kind == 0 ? 0 : 1));
  });
}

template <typename Item>
Item item_at(const std::vector<std::uint8_t>& bytes, std::size_t offset) {
  Item item{};
  std::memcpy(&item, &bytes[offset], sizeof item);
  return item;
}

TEST_CASE("write_tensor matches its reference") {
  for_each_target([](Random& random) {
    constexpr std::size_t kGuard = 64;
    const Planes planes({up_to(70, random), up_to(5, random)}, up_to(4, random));
    std::generate_n(planes.row(0, 0), planes.stride() * planes.height() * planes.channels(),
                    [&] { return random.bits(); });
    TensorFormat format{static_cast<Dtype>(random.below(4)), random.chance(0.5)};
    const bool is_plain = format.dtype == Dtype::kUint8 || random.chance(0.5);
    for (int c = 0; c < 4 && !is_plain; ++c) {
      format.mean[c] = random.uniform(-2, -1);  // far from zero, where one step of a float is tiny
      format.deviation[c] = random.uniform(0.2, 2);
    }
    std::vector<std::uint8_t> ours(
        format.spec(planes.size(), planes.channels()).bytes() + 2 * kGuard, 0xA5);
    std::vector<std::uint8_t> reference = ours;
    write_tensor(planes, format, &ours[kGuard]);
    write_tensor_reference(planes, format, &reference[kGuard]);
    std::int64_t steps = 0;
    for (std::size_t at = 0; at < ours.size() && !is_plain; at += item_size(format.dtype)) {
      const auto bits = [&](const auto& bytes) -> std::int64_t {
        return format.dtype == Dtype::kFloat32 ? item_at<std::uint32_t>(bytes, at)
                                               : item_at<std::uint16_t>(bytes, at);
      };
      steps = std::max(steps, std::abs(bits(ours) - bits(reference)));
    }
    REQUIRE((is_plain ? ours == reference : steps <= 2));
  });
}

}  // namespace
}  // namespace feedline
