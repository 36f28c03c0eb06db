#include <cstring>

#include "transform/kernels/look_up.h"
#include "transform/kernels/values.h"
#include "transform/ops/common.h"

namespace feedline::ops {
namespace {

// A box to overwrite with values that mean what they meant at its place in the chain.
struct Erasure {
  Rect box;
  Size size;
  int channels;
  TensorFormat format_then;
  std::optional<std::vector<double>> value;
  std::uint64_t noise_key;

  void operator()(std::uint8_t* tensor, const TensorFormat& format) const {
    const std::size_t item = item_size(format.dtype);
    const std::size_t step = format.channels_last ? channels : 1;
    Random noise(noise_key);
    std::vector<double> row(box.width);
    for (int c = 0; c < channels; ++c) {
      const auto rescaled = [&](double given) {
        return format == format_then ? given : format.value(format_then.level(given, c), c);
      };
      const std::size_t origin =
          format.channels_last ? c : std::size_t{1} * c * size.width * size.height;
      const auto start = [&](std::size_t y) { return origin + (y * size.width + box.x) * step; };
      for (int y = box.y; y < box.y + box.height; ++y) {
        if (value && step == 1 && y > box.y) {
          std::memcpy(tensor + start(y) * item, tensor + start(box.y) * item, box.width * item);
          continue;
        }
        for (double& each : row) each = rescaled(value ? (*value)[c] : noise.normal());
        store_values(row, format.dtype, tensor + start(y) * item, step);
      }
    }
  }
};

std::optional<Rect> box_to_erase(Size whole, Range scale, Range ratio, Random& random) {
  constexpr int kAttempts = 10;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area = draw_from(scale, random) * whole.width * whole.height;
    const double aspect = draw_ratio(ratio, random);
    const int height = round_side(std::sqrt(area * aspect));
    const int width = round_side(std::sqrt(area / aspect));
    if (height >= whole.height || width >= whole.width) continue;
    const auto y = static_cast<int>(random.below(whole.height - height + 1));
    return Rect{static_cast<int>(random.below(whole.width - width + 1)), y, width, height};
  }
  return std::nullopt;
}

}  // namespace

OperationPtr to_tensor(Dtype dtype, bool channels_last) {
  return operation(
      [=](Plan& plan) {
        const Dtype stored = plan.bands().dtype;
        if (!is_float(dtype) && dtype != stored) {
          throw std::invalid_argument("ToTensor cannot make " + type_name(dtype) +
                                      " of an image of " + type_name(stored));
        }
        plan.format() = {.dtype = dtype,
                         .channels_last = channels_last,
                         .white = stored == Dtype::kUint8 ? 255.0 : 1.0};
      },
      [=](Forecast& result) { result.format = {dtype, channels_last}; });
}

OperationPtr channels_first() {
  return operation([](Plan& plan) { plan.format().channels_last = false; },
                   [](Forecast& result) { result.format.channels_last = false; });
}

OperationPtr to_dtype(Dtype dtype, bool scales) {
  return operation(
      [=](Plan& plan) {
        TensorFormat& format = plan.format();
        if (!is_float(dtype) && dtype != format.dtype) {
          throw std::invalid_argument("ToDtype cannot make " + type_name(dtype) +
                                      " of an image of " + type_name(format.dtype));
        }
        if (!is_float(format.dtype)) format.white = scales ? largest_level(format.dtype) : 1;
        format.dtype = dtype;
      },
      [=](Forecast& result) { result.format.dtype = dtype; });
}

OperationPtr normalize(PerChannel mean, PerChannel deviation) {
  return operation([mean = std::move(mean), deviation = std::move(deviation)](Plan& plan) {
    const auto means = spread(mean, plan.channels(), "Normalize's mean");
    const auto deviations = spread(deviation, plan.channels(), "Normalize's std");
    TensorFormat& format = plan.format();
    format.mean.resize(means.size(), format.mean.back());
    format.deviation.resize(means.size(), format.deviation.back());
    for (std::size_t c = 0; c < means.size(); ++c) {
      format.mean[c] += means[c] * format.deviation[c];
      format.deviation[c] *= deviations[c];
    }
  });
}

OperationPtr look_up(Dtype dtype, ByteSpan table) {
  const TensorFormat format{dtype, false};
  return operation(
      [format,
       values = std::make_shared<const Plan::ValueTable>(table.begin(), table.end())](Plan& plan) {
        const std::size_t item = item_size(format.dtype);
        if (item > sizeof(float) || values->size() != kLevels * item * plan.channels()) {
          throw std::invalid_argument("the table of values does not fit the image's channels");
        }
        plan.format() = format;
        plan.set_value_table(values);
      },
      [=](Forecast& result) { result.format = format; });
}

OperationPtr erase(Range scale, Range ratio, std::optional<PerChannel> value, bool flat_noise) {
  return operation([=, value = std::move(value)](Plan& plan, Random& random) {
    const auto box = box_to_erase(plan.size(), scale, ratio, random);
    const std::uint64_t noise_key = random.bits();
    if (!box) return;
    Erasure erasure{*box, plan.size(), plan.channels(), plan.format(), {}, noise_key};
    if (value) {
      erasure.value = spread(*value, plan.channels(), "RandomErasing's value");
    } else if (flat_noise) {
      for (double& each : erasure.value.emplace(plan.channels())) each = random.normal();
    }
    plan.add_tensor_step(erasure);
  });
}

}  // namespace feedline::ops
