#include "bindings/python.h"
#include "core/bytes.h"
#include "image/annotated_request.h"
#include "image/image_request.h"

namespace feedline::bindings {
namespace {

using namespace nb::literals;
using OptionalShape = std::optional<std::array<int, 3>>;

ImageOptions image_options(Mode mode, bool upright, const OptionalShape& shape, Dtype dtype,
                           bool by_columns) {
  if (!shape) return {mode, upright};
  return {mode, upright, RawShape{{(*shape)[1], (*shape)[0]}, {(*shape)[2], dtype}, by_columns}};
}

RequestHandle annotated_request(const RequestHandle& subject,
                                const std::optional<std::vector<float>>& boxes,
                                const std::vector<float>& keypoints, std::optional<Masks> masks,
                                std::vector<Layer> paired) {
  auto request = std::dynamic_pointer_cast<const TransformingRequest>(subject.request);
  if (!request) throw std::invalid_argument("only images and clips can be annotated");
  Annotations annotations;
  if (boxes) {
    std::vector<Box>& given = annotations.boxes.emplace();
    for (auto at = boxes->begin(); boxes->end() - at >= 4; at += 4) {
      given.push_back({{at[0], at[1], at[2], at[3]}, std::ssize(given)});
    }
  }
  for (auto at = keypoints.begin(); keypoints.end() - at >= 2; at += 2) {
    annotations.keypoints.push_back({at[0], at[1]});
  }
  return {std::make_shared<AnnotatedRequest>(std::move(request), std::move(annotations),
                                             std::move(masks), std::move(paired))};
}

bool has_image_signature(nb::handle file) {
  try {
    check_still_signature(Exports().hold(file));
  } catch (const DecodeError&) {
    return false;
  }
  return true;
}

}  // namespace

void bind_image(nb::module_& module) {
  nb::enum_<Mode>(module, "Mode")
      .value("RGB", Mode::kRgb)
      .value("L", Mode::kGrey)
      .value("RGBA", Mode::kRgba)
      .value("unchanged", Mode::kUnchanged);
  const nb::class_<ImageOptions> options(module, "ImageOptions");
  const nb::class_<Layer> layer(module, "Layer");
  nb::class_<Masks>(module, "Masks")
      .def(nb::init<std::vector<Layer>, bool, double, bool, std::optional<Dtype>>());
  module.def("image_options", image_options, "mode"_a, "upright"_a, "shape"_a.none(),
             "dtype"_a = Dtype::kUint8, "by_columns"_a = false);
  module.def("has_image_signature", has_image_signature);
  module.def("image_request", [](const std::vector<ChainArgument>& chains, ImageOptions options) {
    return RequestHandle{std::make_shared<ImageRequest>(chains_of(chains), options)};
  });
  module.def("layer", [](nb::handle name, ImageOptions options, const ChainArgument& chain) {
    return Layer{file_system_path(name), options, Chain(operations_of(chain))};
  });
  module.def("annotated_request", annotated_request);
  module.def("probe_image", [](nb::handle object) {
    Exports exports;
    const Source source = exports.source(object);
    const StillInfo info = unlocked([&](Unlocked&) { return probe_image(*source.open()); });
    const Size size = info.orientation.upright(info.stored);
    int tag = 1;
    while (Orientation::from_exif(tag) != info.orientation) ++tag;
    return std::tuple(size.height, size.width, std::string(info.format), tag);
  });
}

}  // namespace feedline::bindings
