#include "image/annotated_request.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <functional>
#include <numeric>

#include "core/error.h"
#include "image/layout.h"
#include "transform/following.h"
#include "transform/kernels/values.h"
#include "transform/ops/common.h"

namespace feedline {
namespace {

constexpr const char* kMask = "mask";
constexpr const char* kPair = "paired image";

// Adds the layer's name to what `work` throws.
template <typename Work>
void naming(const char* role, const Layer& layer, const Work& work) {
  const std::string name = std::string("its ") + role + " " + layer.name + ": ";
  try {
    work();
  } catch (const DecodeError& error) {
    throw DecodeError(name + error.what());
  } catch (const OsError& error) {
    throw OsError(error.code().value(), layer.name);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(name + error.what());
  }
}

struct OpenLayer {
  OpenLayer(const Source& source, const Layer& layer)
      : reader(source.open()), image(*reader, layer.options) {}

  std::unique_ptr<Reader> reader;
  OpenImage image;
};

// A mask of wide samples has no levels to convert.
void read_as_mask(OpenImage& image) {
  const Bands bands = image.still->info().bands;
  if (bands.dtype != Dtype::kUint8 && bands.count != 1) refuse_as_mask();
  image.mode = bands.dtype == Dtype::kUint8 ? Mode::kIndex : Mode::kUnchanged;
}

// As when only one of two files has the camera's orientation.
bool lies_sideways(Size own, Size leader) {
  const auto slant = [](Size size) { return std::log(1.0 * size.width / size.height); };
  return std::abs(slant(leader)) > 0.05 && std::abs(slant(own) + slant(leader)) < 0.02;
}

}  // namespace

// One sample. Every output is claimed once the subject's plan is drawn, before any is decoded.
class AnnotatedRequest::Run {
 public:
  Run(const AnnotatedRequest& request, std::span<const Source> layers, Random random, Task& task)
      : request_(request),
        masks_(request.masks_ ? &*request.masks_ : nullptr),
        sources_(layers),
        random_(random),
        task_(task) {
    const std::size_t count = masks_ != nullptr ? masks_->layers.size() : 0;
    if (layers.size() != count + request.paired_.size()) {
      throw std::invalid_argument("each mask and paired image needs a source");
    }
    if (count > 0) {
      naming(kMask, masks_->layers[0],
             [&] { read_as_mask(first_mask_.emplace(layers[0], masks_->layers[0]).image); });
    }
    for (const Layer& layer : request.paired_) {
      naming(kPair, layer, [&] { pairs_.emplace_back(layers[count + pairs_.size()], layer); });
    }
  }

  void begin(Plan& plan) {
    start_ = plan.size();
    Annotations annotations = request_.annotations_;
    for (const OpenLayer& pair : pairs_) {
      annotations.grain = std::lcm(annotations.grain, whole_ratio(start_, pair.image.upright()));
    }
    plan.annotate(std::move(annotations));
  }

  // A clip may draw again, and then draws the same unless its size was in doubt.
  void claim(Plan& plan) {
    if (claimed_for_ == start_) return;
    moves_ = plan.moves();
    auto output = static_cast<int>(request_.subject_outputs_.size());
    write_coordinates(plan.annotations(), output);
    if (masks_ != nullptr) claim_masks(plan, output++);
    pair_plans_.clear();
    pair_outs_.clear();
    Random random(Random(random_).bits());
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      const Layer& layer = request_.paired_[i];
      naming(kPair, layer,
             [&] { pair_plans_.push_back(plan_pair(pairs_[i].image, layer, random)); });
      pair_outs_.push_back(task_.claim(output++, pair_plans_.back().spec()));
    }
    claimed_for_ = start_;
  }

  void decode_layers() {
    if (!claimed_for_) return;  // the subject could not be measured
    std::uint8_t* out = masks_out_;
    for (const std::size_t number : kept_masks_) {
      naming(kMask, masks_->layers[number], [&] {
        std::optional<OpenLayer> other;
        if (number > 0) read_as_mask(other.emplace(sources_[number], masks_->layers[number]).image);
        const OpenImage& image = number > 0 ? other->image : first_mask_->image;
        const Plan plan = plan_mask(image);
        image.render({&plan, 1}, {&out, 1}, task_);
        out += plan.spec().bytes();
      });
    }
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      naming(kPair, request_.paired_[i],
             [&] { pairs_[i].image.render({&pair_plans_[i], 1}, {&pair_outs_[i], 1}, task_); });
    }
  }

 private:
  void write_coordinates(const Annotations& moved, int& output) {
    const std::span<const Box> boxes =
        moved.boxes ? std::span<const Box>(*moved.boxes) : std::span<const Box>();
    std::uint8_t* corners = task_.claim(output++, {Dtype::kFloat32, {std::ssize(boxes), 4}});
    std::uint8_t* numbers = task_.claim(output++, {Dtype::kInt64, {std::ssize(boxes)}});
    for (const Box& box : boxes) {
      corners = append(box.corners, corners);
      numbers = append(box.number, numbers);
    }
    std::uint8_t* points =
        task_.claim(output++, {Dtype::kFloat32, {std::ssize(moved.keypoints), 2}});
    for (const auto& point : moved.keypoints) points = append(point, points);
  }

  template <typename Value>
  static std::uint8_t* append(const Value& value, std::uint8_t* out) {
    std::memcpy(out, &value, sizeof value);
    return out + sizeof value;
  }

  void claim_masks(Plan& plan, int output) {
    mask_moves_ = moves_;
    for (std::size_t i = 0; i < mask_moves_.size(); ++i) {
      const Fill fill{masks_->moves_choose_fill ? plan.annotations().mask_fills[i] : masks_->fill};
      if (auto* pad = std::get_if<Pad>(&mask_moves_[i])) pad->fill = fill;
      if (auto* warp = std::get_if<Warp>(&mask_moves_[i])) warp->fill = fill;
    }
    kept_masks_.resize(masks_->layers.size());
    std::iota(kept_masks_.begin(), kept_masks_.end(), 0);
    if (const auto& boxes = plan.annotations().boxes; boxes && masks_->is_stack) {
      kept_masks_.clear();
      for (const Box& box : *boxes) kept_masks_.push_back(box.number);
    }
    mask_dtype_ =
        masks_->dtype.value_or(first_mask_ ? first_mask_->image.bands().dtype : Dtype::kUint8);
    ArraySpec spec{mask_dtype_, {plan.size().height, plan.size().width}};
    if (masks_->is_stack) spec = spec.stacked(std::ssize(kept_masks_));
    masks_out_ = task_.claim(output, spec);
  }

  Plan plan_mask(const OpenImage& image) {
    const Dtype dtype = image.bands().dtype;
    if (image.upright() != start_) {
      throw DecodeError("it is " + describe(image.upright()) + ", but the picture is " +
                        describe(start_));
    }
    if (!masks_->dtype && dtype != mask_dtype_) {
      throw DecodeError("it is " + type_name(dtype) + ", but the first is " +
                        type_name(mask_dtype_));
    }
    if (!holds(dtype, masks_->fill)) {
      throw std::invalid_argument("mask_fill does not fit its " + type_name(dtype));
    }
    Plan plan = image.start_plan();
    plan.keep_values();
    follow(mask_moves_, start_, std::nullopt, plan);
    plan.format().dtype = mask_dtype_;
    return Chain().draw(std::move(plan), random_);
  }

  Plan plan_pair(const OpenImage& image, const Layer& layer, Random& random) const {
    if (lies_sideways(image.upright(), start_)) {
      throw DecodeError("it is " + describe(image.upright()) +
                        ", which is sideways to the image's " + describe(start_));
    }
    Plan plan = image.start_plan();
    const bool is_measurement = image.mode == Mode::kUnchanged;
    if (is_measurement) plan.keep_values();
    follow(moves_, start_, is_measurement ? std::optional(0.0) : std::nullopt, plan);
    plan.keep_values(false);
    return layer.chain.draw(std::move(plan), random);
  }

  const AnnotatedRequest& request_;
  const Masks* masks_;
  std::span<const Source> sources_;
  Random random_;
  Task& task_;
  std::optional<OpenLayer> first_mask_;  // the others are opened one at a time
  std::deque<OpenLayer> pairs_;

  Size start_;
  std::optional<Size> claimed_for_;
  std::vector<Move> moves_;
  std::vector<Move> mask_moves_;
  std::vector<std::size_t> kept_masks_;
  Dtype mask_dtype_ = Dtype::kUint8;
  std::uint8_t* masks_out_ = nullptr;
  std::vector<Plan> pair_plans_;
  std::vector<std::uint8_t*> pair_outs_;
};

AnnotatedRequest::AnnotatedRequest(std::shared_ptr<const TransformingRequest> subject,
                                   Annotations annotations, std::optional<Masks> masks,
                                   std::vector<Layer> paired)
    : subject_(std::move(subject)),
      subject_outputs_(subject_->outputs()),
      annotations_(std::move(annotations)),
      masks_(std::move(masks)),
      paired_(std::move(paired)) {
  if (masks_ && masks_->is_stack && annotations_.boxes &&
      annotations_.boxes->size() != masks_->layers.size()) {
    throw std::invalid_argument("a stack needs one mask for each box");
  }
}

std::vector<Output> AnnotatedRequest::outputs() const {
  std::vector<Output> result = subject_outputs_;
  result.insert(result.end(), 3, {.padded_axis = 0, .fill = 0});
  if (masks_) {
    Output& output =
        result.emplace_back(Output{.fill = masks_->fill, .is_worth_measuring = masks_->is_stack});
    if (masks_->is_stack) output.padded_axis = 0;
  }
  for (const Layer& layer : paired_) {
    Output& output = result.emplace_back(layer.chain.output(layer.options.channels()));
    if (layer.options.mode == Mode::kUnchanged) output.fill = 0;
  }
  return result;
}

void AnnotatedRequest::run(Reader& reader, Random& random, Task& task) const {
  perform(&Request::run, reader, random, task);
}

void AnnotatedRequest::measure(Reader& reader, Random& random, Task& task) const {
  perform(&Request::measure, reader, random, task);
}

void AnnotatedRequest::perform(decltype(&Request::run) method, Reader& reader, Random& random,
                               Task& task) const {
  const bool has_layers = !paired_.empty() || (masks_ && !masks_->layers.empty());
  const std::span<const Source> parts = reader.parts();
  if (has_layers && parts.empty()) throw std::invalid_argument("the sources must be a list");
  const std::unique_ptr<Reader> own = has_layers ? parts[0].open() : nullptr;
  Run run(*this, has_layers ? parts.subspan(1) : std::span<const Source>(), random, task);
  const auto subject = subject_->between(ops::operation([&](Plan& plan) { run.begin(plan); }),
                                         ops::operation([&](Plan& plan) { run.claim(plan); }));
  std::invoke(method, *subject, own ? *own : reader, random, task);
  run.decode_layers();
}

}  // namespace feedline
