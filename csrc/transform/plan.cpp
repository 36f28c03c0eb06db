#include "transform/plan.h"

#include <stdexcept>

#include "core/limits.h"
#include "transform/kernels/look_up.h"
#include "transform/kernels/tensor.h"
#include "transform/kernels/values.h"

namespace feedline {
namespace {

// `planes` hold `part` of the image that `view` is of.
Planes apply(const View& view, Planes planes, Rect part) {
  if (view.only_crops() && view.region() == part) return planes;
  Planes result(view.size(), planes.channels(), planes.dtype());
  for (int c = 0; c < planes.channels(); ++c) {
    Pixels plane = planes.plane(c);
    plane.x.origin = part.x;
    plane.y.origin = part.y;
    render(view, plane, result, c);
  }
  return result;
}

// `part` is in the pixels of the whole image.
Pixels part_of(Pixels pixels, Rect part) {
  pixels.data += (part.y - static_cast<int>(pixels.y.origin)) * pixels.stride +
                 (part.x - static_cast<int>(pixels.x.origin)) * pixels.bands().bytes();
  pixels.size = part.size();
  return pixels;
}

std::vector<Pixels> layers_of(const Planes& planes) {
  std::vector<Pixels> layers;
  layers.reserve(planes.channels());
  for (int c = 0; c < planes.channels(); ++c) layers.push_back(planes.plane(c));
  return layers;
}

}  // namespace

Plan::Plan(Size stored, Orientation orientation, Bands bands)
    : stored_(stored),
      size_(orientation.upright(stored)),
      bands_(bands),
      view_(View::whole(stored, orientation)),
      format_(TensorFormat::as_stored(bands.dtype)) {}

bool Plan::is_identity() const {
  return view_ == View::whole(stored_) && stages_.empty() && tensor_steps_.empty() &&
         !value_table_ && format_ == TensorFormat::as_stored(bands_.dtype);
}

void Plan::run(const Pixels& pixels, std::uint8_t* out) const {
  const Warp* warp = stages_.empty() ? nullptr : std::get_if<Warp>(&stages_[0].work);
  if (warp != nullptr && view_.only_crops()) {  // it reads the decoded pixels where they lie
    const Stage& stage = stages_[0];
    const Pixels reached = part_of(pixels, view_.region());
    finish_from(
        1, apply(stage.view, warp->apply({&reached, 1}, stage.input, stage.part), stage.part), out);
    return;
  }
  Planes planes(view_.size(), pixels.channels, pixels.dtype);
  render(view_, pixels, planes);
  finish(std::move(planes), out);
}

void Plan::finish(Planes planes, std::uint8_t* out) const {
  finish_from(0, std::move(planes), out);
}

void Plan::finish_from(std::size_t stage, Planes planes, std::uint8_t* out) const {
  for (const Stage& each : std::span(stages_).subspan(stage)) {
    std::visit(Overloaded{
                   [](std::monostate) {},
                   [&](const ColourStep& step) { step(planes); },
                   [&](const Pad& pad) { planes = pad.apply(planes, each.input, each.part); },
                   [&](const Warp& warp) {
                     planes = warp.apply(layers_of(planes), each.input, each.part);
                   },
               },
               each.work);
    planes = apply(each.view, std::move(planes), each.part);
  }
  const bool is_usual =
      format_.dtype == Dtype::kUint8 || (is_float(format_.dtype) && item_size(format_.dtype) <= 4);
  if (value_table_) {
    write_looked_up(planes, *value_table_, out);
  } else if (bands_.are_ordinary() && is_usual) {
    write_tensor(planes, format_, out);
  } else {
    write_tensor_reference(planes, format_, out);
  }
  for (const TensorStep& step : tensor_steps_) step(out, format_);
}

void Plan::add(Move move) {
  check_is_unfinished();
  const Mapping mapping = mapping_of(move, size_);
  if (std::holds_alternative<Resize>(move) && mapping.size == size_) return;
  std::visit(
      Overloaded{
          [&](const Crop& crop) { last_view().crop(crop.inside); },
          [&](const Resize& resize) {
            if (last_view().resamples()) add_stage({}, size_);
            last_view().resize(resize.size, keeps_values_ ? Filter::kNearest : resize.filter);
          },
          [&](const Flip& flip) {
            flip.vertically ? last_view().flip_vertically() : last_view().flip_horizontally();
          },
          [&](const Transpose&) { last_view().transpose = !last_view().transpose; },
          [&](const Pad& pad) { add_stage(pad, mapping.size); },
          [&](Warp warp) {
            if (keeps_values_) warp.filter = Filter::kNearest;
            add_stage(std::move(warp), mapping.size);
          },
      },
      move);
  size_ = mapping.size;
  annotations_.follow(mapping);
  moves_.push_back(std::move(move));
}

void Plan::add_colour_step(ColourStep step, int channels_after) {
  check_is_unfinished();
  if (!bands_.are_ordinary() || bands_.count == 2) {
    throw std::invalid_argument(
        "changes of colour and blurs need uint8 in 1, 3 or 4 bands, and this image has " +
        std::to_string(bands_.count) + " of " + type_name(bands_.dtype));
  }
  add_stage(std::move(step), size_);
  bands_.count = channels_after;
}

void Plan::annotate(Annotations annotations) {
  annotations_ = std::move(annotations);
  moves_.clear();
}

void Plan::narrow() {
  for (std::size_t at = stages_.size(); at-- > 0;) {
    Stage& stage = stages_[at];
    if (std::holds_alternative<ColourStep>(stage.work)) continue;  // some look at the whole image
    Rect reads = stage.part = stage.view.region();
    if (const auto* pad = std::get_if<Pad>(&stage.work)) reads = pad->reach(stage.input, reads);
    if (const auto* warp = std::get_if<Warp>(&stage.work)) reads = warp->reach(stage.input, reads);
    (at == 0 ? view_ : stages_[at - 1].view).crop(reads);
  }
}

// A tensor step has taken the size and the channels as final.
void Plan::check_is_unfinished() const {
  if (!tensor_steps_.empty()) {
    throw std::invalid_argument("geometry and colour changes must come before RandomErasing");
  }
}

// Sizes are checked only where pixels are made: a crop may keep little of a huge resize.
void Plan::add_stage(decltype(Stage::work) work, Size size_after) {
  for (const Size size : {size_, size_after}) {
    check_picture_size(size.width, size.height);
    if (!bands_.are_ordinary())
      check_output_size(TensorFormat{bands_.dtype}.spec(size, bands_.count).bytes());
  }
  stages_.push_back({std::move(work), size_, Rect::all_of(size_after), View::whole(size_after)});
}

}  // namespace feedline
