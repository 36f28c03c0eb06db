#include <algorithm>

#include "bindings/python.h"
#include "transform/ops/operations.h"

namespace feedline::bindings {
namespace {

template <typename... Arguments>
void define(nb::module_& module, const char* name, OperationPtr (*make)(Arguments...)) {
  module.def(name, [make](Arguments... arguments) {
    return OperationHandle{make(std::move(arguments)...)};
  });
}

// Named as in torchvision and timm.
void bind_policies(nb::module_& module) {
  nb::enum_<ops::Adjustment>(module, "Adjustment")
      .value("Brightness", ops::Adjustment::kBrightness)
      .value("Contrast", ops::Adjustment::kContrast)
      .value("Saturation", ops::Adjustment::kSaturation)
      .value("Hue", ops::Adjustment::kHue)
      .value("Sharpness", ops::Adjustment::kSharpness)
      .value("Posterize", ops::Adjustment::kPosterize)
      .value("Solarize", ops::Adjustment::kSolarize)
      .value("AutoContrast", ops::Adjustment::kAutoContrast)
      .value("Equalize", ops::Adjustment::kEqualize);
  nb::enum_<ops::Augmentation>(module, "Augmentation")
      .value("Identity", ops::Augmentation::kIdentity)
      .value("ShearX", ops::Augmentation::kShearX)
      .value("ShearY", ops::Augmentation::kShearY)
      .value("TranslateX", ops::Augmentation::kTranslateX)
      .value("TranslateY", ops::Augmentation::kTranslateY)
      .value("Rotate", ops::Augmentation::kRotate)
      .value("Brightness", ops::Augmentation::kBrightness)
      .value("Color", ops::Augmentation::kColor)
      .value("Contrast", ops::Augmentation::kContrast)
      .value("Sharpness", ops::Augmentation::kSharpness)
      .value("Posterize", ops::Augmentation::kPosterize)
      .value("Solarize", ops::Augmentation::kSolarize)
      .value("AutoContrast", ops::Augmentation::kAutoContrast)
      .value("Equalize", ops::Augmentation::kEqualize)
      .value("Invert", ops::Augmentation::kInvert);
  nb::enum_<ops::TimmChange>(module, "TimmChange")
      .value("AutoContrast", ops::TimmChange::kAutoContrast)
      .value("Equalize", ops::TimmChange::kEqualize)
      .value("Invert", ops::TimmChange::kInvert)
      .value("Posterize", ops::TimmChange::kPosterize)
      .value("PosterizeOriginal", ops::TimmChange::kPosterizeOriginal)
      .value("Solarize", ops::TimmChange::kSolarize)
      .value("SolarizeAdd", ops::TimmChange::kSolarizeAdd)
      .value("Color", ops::TimmChange::kColor)
      .value("Desaturate", ops::TimmChange::kDesaturate)
      .value("Contrast", ops::TimmChange::kContrast)
      .value("Brightness", ops::TimmChange::kBrightness)
      .value("Sharpness", ops::TimmChange::kSharpness)
      .value("Rotate", ops::TimmChange::kRotate)
      .value("ShearX", ops::TimmChange::kShearX)
      .value("ShearY", ops::TimmChange::kShearY)
      .value("TranslateX", ops::TimmChange::kTranslateX)
      .value("TranslateY", ops::TimmChange::kTranslateY)
      .value("TranslateXRel", ops::TimmChange::kTranslateXRel)
      .value("TranslateYRel", ops::TimmChange::kTranslateYRel);
  nb::class_<ops::TimmSettings>(module, "TimmSettings")
      .def(nb::init<double, double, double, bool, double>());
}

}  // namespace

std::vector<OperationPtr> operations_of(const ChainArgument& handles) {
  std::vector<OperationPtr> result;
  result.reserve(handles.size());
  for (const OperationHandle& handle : handles) result.push_back(handle.operation);
  return result;
}

std::vector<Chain> chains_of(const std::vector<ChainArgument>& chains) {
  if (chains.empty()) throw std::invalid_argument("a request needs at least one view");
  std::vector<Chain> result;
  result.reserve(chains.size());
  for (const ChainArgument& chain : chains) result.emplace_back(operations_of(chain));
  return result;
}

void bind_transforms(nb::module_& module) {
  nb::class_<OperationHandle>(module, "Operation")
      .def_prop_ro("is_random",
                   [](const OperationHandle& self) { return self.operation->is_random(); });
  bind_policies(module);
  nb::enum_<Filter>(module, "Filter")
      .value("NEAREST", Filter::kNearest)
      .value("BILINEAR", Filter::kBilinear)
      .value("BICUBIC", Filter::kBicubic)
      .value("LANCZOS", Filter::kLanczos)
      .value("LINEAR", Filter::kLinear);
  nb::enum_<Border>(module, "Border")
      .value("CONSTANT", Border::kConstant)
      .value("EDGE", Border::kEdge)
      .value("REFLECT", Border::kReflect)
      .value("SYMMETRIC", Border::kSymmetric);
  nb::class_<ops::Padding>(module, "Padding")
      .def(nb::init<std::array<int, 4>, Border, ops::PerChannel>());
  nb::class_<ops::Sampling>(module, "Sampling").def(nb::init<Filter, ops::PerChannel>());

  define(module, "resize", ops::resize);
  define(module, "resize_shorter_side", ops::resize_shorter_side);
  define(module, "resize_longer_side", ops::resize_longer_side);
  define(module, "resize_keeping_ratio", ops::resize_keeping_ratio);
  define(module, "resize_to_fit", ops::resize_to_fit);
  define(module, "resize_to_budget", ops::resize_to_budget);
  define(module, "scale_jitter", ops::scale_jitter);
  define(module, "random_shortest_size", ops::random_shortest_size);
  define(module, "random_resize", ops::random_resize);
  define(module, "crop", ops::crop);
  define(module, "center_crop", ops::center_crop);
  define(module, "anchored_crop", ops::anchored_crop);
  define(module, "lengthwise_crop", ops::lengthwise_crop);
  define(module, "random_crop", ops::random_crop);
  define(module, "random_resized_crop", ops::random_resized_crop);
  define(module, "flip", ops::flip);
  define(module, "transpose", ops::transpose);
  define(module, "pad", ops::pad);
  define(module, "pad_to_size", ops::pad_to_size);
  define(module, "zoom_out", ops::zoom_out);
  define(module, "random_iou_crop", ops::random_iou_crop);
  define(module, "clamp_boxes", ops::clamp_boxes);
  define(module, "mask_fill", ops::mask_fill);
  define(module, "drop_small_boxes", ops::drop_small_boxes);
  define(module, "affine", ops::affine);
  define(module, "random_rotation", ops::random_rotation);
  define(module, "random_affine", ops::random_affine);
  define(module, "color_jitter", ops::color_jitter);
  define(module, "grayscale", ops::grayscale);
  define(module, "gaussian_blur", ops::gaussian_blur);
  define(module, "adjust", ops::adjust);
  define(module, "to_rgb", ops::to_rgb);
  define(module, "shuffle_channels", ops::shuffle_channels);
  define(module, "auto_augment_step", ops::auto_augment_step);
  define(module, "timm_change", ops::timm_change);
  define(module, "rand_augment", ops::rand_augment);
  define(module, "trivial_augment_wide", ops::trivial_augment_wide);
  define(module, "to_tensor", ops::to_tensor);
  define(module, "channels_first", ops::channels_first);
  define(module, "to_dtype", ops::to_dtype);
  define(module, "normalize", ops::normalize);
  define(module, "erase", ops::erase);
  module.def("look_up", [](Dtype dtype, nb::handle table) {
    return OperationHandle{ops::look_up(dtype, Exports().hold(table))};
  });
  module.def("random_apply", [](const ChainArgument& chain, double probability) {
    return OperationHandle{ops::random_apply(operations_of(chain), probability)};
  });
  module.def("random_choice", [](const std::vector<ChainArgument>& chains,
                                 const std::vector<double>& weights, int count) {
    if (chains.empty() || weights.size() != chains.size())
      throw std::invalid_argument("each option needs a weight");
    std::vector<ops::Operations> options(chains.size());
    std::ranges::transform(chains, options.begin(), operations_of);
    return OperationHandle{ops::random_choice(options, weights, count)};
  });
  module.def("known_size", [](const ChainArgument& chain, int height, int width) {
    const auto size = Chain(operations_of(chain)).known_size({width, height});
    return size ? std::optional(std::pair(size->height, size->width)) : std::nullopt;
  });
}

}  // namespace feedline::bindings
