#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "transform/chain.h"
#include "transform/kernels/border.h"

// The transforms, with torchvision's meanings. Python has checked their arguments.
// Saved loader states replay their draws, so the order of the draws never changes.
namespace feedline::ops {

using Range = std::pair<double, double>;
using Point = std::pair<double, double>;
// One value, or one for each channel.
using PerChannel = std::vector<double>;
using Operations = std::vector<OperationPtr>;

struct Padding {
  std::array<int, 4> sides{};  // left, top, right, bottom; a negative one crops
  Border border = Border::kConstant;
  PerChannel fill{0};
};

struct Sampling {
  Filter filter = Filter::kNearest;
  PerChannel fill{0};
};

// resize.cpp
OperationPtr resize(int width, int height, Filter filter);
OperationPtr resize_shorter_side(int size, std::optional<int> max_size, Filter filter);
OperationPtr resize_longer_side(int size, Filter filter);
// As timm's: it covers the size with a `longest` of 0, and fits inside it with 1.
OperationPtr resize_keeping_ratio(int width, int height, double longest, Filter filter);
// As YOLO's letterbox, which rounds in its own way.
OperationPtr resize_to_fit(int width, int height, bool may_enlarge, Filter filter);
// As Qwen-VL's smart_resize.
OperationPtr resize_to_budget(double min_pixels, double max_pixels, int multiple, Filter filter);
OperationPtr scale_jitter(int width, int height, Range scale, Filter filter);
OperationPtr random_shortest_size(std::vector<int> sizes, std::optional<int> max_size,
                                  Filter filter);
// The shorter side is at least `least`, and below `limit`.
OperationPtr random_resize(int least, int limit, Filter filter);

// geometry.cpp
// What lies outside the image is black.
OperationPtr crop(int x, int y, int width, int height);
OperationPtr center_crop(int width, int height);
// Each anchor is 0 for the start of its axis, 1 for the middle and 2 for the end.
OperationPtr anchored_crop(int width, int height, int across, int down);
// As mmaction2's ThreeCrop: anchored along the axis with more to spare, and in the other's middle.
OperationPtr lengthwise_crop(int width, int height, int anchor);
OperationPtr random_crop(int width, int height, Padding padding, bool pad_if_needed);
OperationPtr random_resized_crop(int width, int height, Range scale, Range ratio, Filter filter);
OperationPtr flip(bool vertically);
OperationPtr transpose();
OperationPtr pad(Padding padding);
// To at least the size, and then to a multiple. It takes the border and the fill from `how`.
OperationPtr pad_to_size(int width, int height, int multiple, bool centred, Padding how);

// detection.cpp
OperationPtr zoom_out(Range sides, PerChannel fill);
OperationPtr random_iou_crop(Range scale, Range ratio, std::vector<double> overlaps, int trials);
OperationPtr clamp_boxes();
// What the moves after it pad masks with.
OperationPtr mask_fill(double value);
OperationPtr drop_small_boxes(double min_size, double min_area);

// affine.cpp
// `backward` maps a point of the result to one of the image, as in Pillow.
OperationPtr affine(int width, int height, std::array<double, 6> backward, Sampling how);
OperationPtr random_rotation(Range degrees, bool expand, std::optional<Point> center, Sampling how);
OperationPtr random_affine(Range degrees, Point translate, Range scale, Range shear_x,
                           Range shear_y, std::optional<Point> center, Sampling how);

// colour.cpp
enum class Adjustment : std::uint8_t {
  kBrightness,
  kContrast,
  kSaturation,
  kHue,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutoContrast,
  kEqualize
};
OperationPtr adjust(Adjustment kind, double amount);
OperationPtr color_jitter(std::optional<Range> brightness, std::optional<Range> contrast,
                          std::optional<Range> saturation, std::optional<Range> hue);
// Without `channels` their number stays.
OperationPtr grayscale(std::optional<int> channels);
OperationPtr gaussian_blur(int width, int height, Range sigma);
OperationPtr to_rgb();
OperationPtr shuffle_channels();

// choice.cpp
OperationPtr random_apply(const Operations& operations, double probability);
// Applies `count` different options. At least so many have a weight above zero.
OperationPtr random_choice(const std::vector<Operations>& options,
                           const std::vector<double>& weights, int count);

// policy.cpp
enum class Augmentation : std::uint8_t {
  kIdentity,
  kShearX,
  kShearY,
  kTranslateX,
  kTranslateY,
  kRotate,
  kBrightness,
  kColor,
  kContrast,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutoContrast,
  kEqualize,
  kInvert
};
// `magnitude` is one of ten.
OperationPtr auto_augment_step(Augmentation which, int magnitude, Sampling how);
OperationPtr rand_augment(int count, int magnitude, int bins, Sampling how);
OperationPtr trivial_augment_wide(int bins, Sampling how);

// timm.cpp
enum class TimmChange : std::uint8_t {
  kAutoContrast,
  kEqualize,
  kInvert,
  kPosterize,
  kPosterizeOriginal,
  kSolarize,
  kSolarizeAdd,
  kColor,
  kDesaturate,
  kContrast,
  kBrightness,
  kSharpness,
  kRotate,
  kShearX,
  kShearY,
  kTranslateX,
  kTranslateY,
  kTranslateXRel,
  kTranslateYRel
};
struct TimmSettings {
  double magnitude;
  double deviation;  // if infinite, the magnitude is uniform from zero up
  double most;
  bool increasing;  // a higher magnitude always changes more
  double shift;     // at a magnitude of ten, in pixels or as a share of the side
};
OperationPtr timm_change(TimmChange which, TimmSettings settings, Sampling how);

// tensor.cpp
// Only uint8 is scaled.
OperationPtr to_tensor(Dtype dtype, bool channels_last);
OperationPtr channels_first();
// If it `scales`, an integer type's largest value becomes 1.
OperationPtr to_dtype(Dtype dtype, bool scales);
OperationPtr normalize(PerChannel mean, PerChannel deviation);
// Ends a chain: channels first, with each channel's 256 levels replaced by its entries in `table`.
OperationPtr look_up(Dtype dtype, ByteSpan table);
// Without a `value` it erases with noise, which `flat_noise` draws once for each channel.
OperationPtr erase(Range scale, Range ratio, std::optional<PerChannel> value,
                   bool flat_noise = false);

}  // namespace feedline::ops
