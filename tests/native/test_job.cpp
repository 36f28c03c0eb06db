#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <thread>

#include "av/video/video_request.h"
#include "core/bytes.h"
#include "core/events.h"
#include "core/job.h"
#include "core/padding.h"
#include "core/per_process.h"
#include "core/pool.h"
#include "files.h"
#include "image/image_request.h"
#include "transform/ops/operations.h"

namespace feedline {
namespace {

std::vector<Chain> augmentation() {
  return {
      Chain({ops::random_resized_crop(37, 21, {0.1, 1}, {0.5, 2}, Filter::kBicubic),
             ops::rand_augment(3, 20, 31, {Filter::kBilinear}), ops::trivial_augment_wide(31, {}),
             ops::gaussian_blur(45, 45, {0.1, 9}), ops::color_jitter({}, {}, {}, {{-0.5, 0.5}}),
             ops::pad({{50, 2, -3, 40}, Border::kReflect}), ops::to_tensor(Dtype::kFloat16, false),
             ops::erase({0.1, 0.5}, {0.5, 2}, {})})};
}

std::vector<Job::Sample> every_case() {
  const std::map<std::string, std::shared_ptr<const Request>> requests{
      {"image", std::make_shared<ImageRequest>(augmentation(), ImageOptions{})},
      {"video", std::make_shared<av::VideoRequest>(
                    av::ClipOptions{
                        augmentation(),
                        av::Selection{.frames = 3, .stride = 5, .start_kind = av::Start::kRandom}},
                    std::nullopt, std::nullopt)},
      {"audio", std::make_shared<av::AudioRequest>(av::SoundFormat{16000, 2}, std::nullopt, 0.1)}};
  std::vector<Job::Sample> samples;
  for (const auto& [kind, request] : requests) {
    for (const auto& path : files_in("cases/" + kind))
      samples.push_back({request, Source::file(path), samples.size()});
  }
  return samples;
}

std::shared_ptr<Job> job_of(const std::vector<Job::Sample>& samples) {
  auto job = std::make_shared<Job>(true);
  for (const Job::Sample& sample : samples) job->add_field({sample, sample});
  const auto whole = std::make_shared<ImageRequest>(std::vector{Chain(std::vector<OperationPtr>{})},
                                                    ImageOptions{});
  std::vector<Job::Sample> unequal;
  for (const auto& path : files_in("cases/image")) unequal.push_back({whole, Source::file(path)});
  for (std::size_t at = 1; at < unequal.size(); ++at)
    job->add_field({unequal[at - 1], unequal[at]}, 7);
  return job;
}

std::string results(Job& job) {
  std::string bytes;
  for (int column = 0; column < job.column_count(); ++column) {
    if (const auto array = job.column(column).stacked())
      bytes += as_text({array->data, array->spec.bytes()});
  }
  for (const Job::Fault& fault : job.faults()) bytes += fault.failure.message;
  return bytes;
}

TEST_CASE("jobs give one result, whatever is cancelled or resized around them") {
  const std::vector<Job::Sample> samples = every_case();
  const auto alone = job_of(samples);
  alone->run_here([] { return false; });
  const auto is_unpadded = [&](const Job::Fault& fault) {
    return fault.field < std::ssize(samples);
  };
  CHECK(std::ranges::count_if(alone->faults(), is_unpadded) < std::ssize(samples) / 3);

  std::vector<std::shared_ptr<Job>> jobs;
  for (int number = 0; number < 8; ++number) {
    per_process<Pool>().resize(1 + number % 5);
    jobs.push_back(job_of(samples));
    jobs.back()->submit(number);
  }
  const std::jthread canceller([&] {
    for (std::size_t number = 1; number < jobs.size(); number += 2) {
      std::this_thread::sleep_for(std::chrono::milliseconds(150));
      jobs[number]->cancel();
      jobs[number]->wait_until_idle();
    }
  });
  for (std::size_t ended = 0; ended < jobs.size();) {
    for (const Event& event : per_process<EventQueue>().wait()) {
      ++ended;
      if (event.job % 2 == 0) CHECK((results(*jobs[event.job]) == results(*alone)));
    }
  }
}

using Shape = std::vector<std::int64_t>;

// Its outputs count up from 1.
class Counting final : public Request {
 public:
  Counting(std::vector<Output> outputs, std::vector<Shape> shapes, bool measures)
      : outputs_(std::move(outputs)), shapes_(std::move(shapes)), measures_(measures) {}

  std::vector<Output> outputs() const override { return outputs_; }

  void run(Reader& /*reader*/, Random& /*random*/, Task& task) const override {
    std::vector<std::span<std::int16_t>> arrays;
    for (const Shape& shape : shapes_) {
      const ArraySpec spec{Dtype::kInt16, shape};
      auto* out = task.claim(static_cast<int>(arrays.size()), spec);
      arrays.emplace_back(reinterpret_cast<std::int16_t*>(out), spec.bytes() / 2);
    }
    ++decodes;
    for (const auto array : arrays) std::iota(array.begin(), array.end(), 1);
  }

  void measure(Reader& reader, Random& random, Task& task) const override {
    if (measures_) run(reader, random, task);
  }

  mutable std::atomic<int> decodes = 0;

 private:
  std::vector<Output> outputs_;
  std::vector<Shape> shapes_;
  bool measures_;
};

void check_padded(const Column& column, const std::vector<Shape>& shapes, std::int16_t fill) {
  Shape room(3);
  for (const Shape& shape : shapes) {
    for (int axis = 0; axis < 3; ++axis) room[axis] = std::max(room[axis], shape[axis]);
  }
  std::vector<std::int16_t> expected;
  for (const Shape& shape : shapes) {
    std::int16_t next = 1;
    for (std::int64_t at = 0; at < room[0] * room[1] * room[2]; ++at) {
      const bool is_data = at / room[2] / room[1] < shape[0] && at / room[2] % room[1] < shape[1] &&
                           at % room[2] < shape[2];
      expected.push_back(is_data ? next++ : fill);
    }
  }
  const SharedArray batch = column.stacked().value_or(SharedArray{});
  REQUIRE((batch.spec == ArraySpec{Dtype::kInt16, room}.stacked(std::ssize(shapes))));
  CHECK(std::equal(expected.begin(), expected.end(), reinterpret_cast<std::int16_t*>(batch.data)));
}

TEST_CASE("a padded job decodes each row once, and an output's own fill wins") {
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<Shape> images;
    std::vector<Shape> masks;
    std::vector<std::shared_ptr<Counting>> requests;
    std::vector<Job::Sample> samples;
    for (int row = 0; row < 4; ++row) {
      images.push_back({1 + random.below(4), 1 + random.below(4), 1 + random.below(2)});
      masks.push_back({random.below(3), images[row][0], images[row][1]});
      requests.push_back(
          std::make_shared<Counting>(std::vector<Output>{{}, {.padded_axis = 0, .fill = 255}},
                                     std::vector{images[row], masks[row]}, random.below(3) > 0));
      samples.push_back({requests[row], Source::memory({})});
    }
    Job job(true);
    job.add_field(samples, -300);
    job.run_here([] { return false; });
    check_padded(job.column(0), images, -300);
    check_padded(job.column(1), masks, 255);
    for (const auto& request : requests) CHECK(request->decodes == 1);
  }
}

TEST_CASE("without a value, only the padded axis may differ, unless a row is empty") {
  for (const auto& [shapes, can_stack] : std::vector<std::pair<std::vector<Shape>, bool>>{
           {{{0, 0, 2}, {2, 3, 2}, {1, 3, 2}}, true}, {{{2, 2, 2}, {2, 3, 2}}, false}}) {
    std::vector<Job::Sample> samples;
    for (const Shape& shape : shapes) {
      const std::vector<Output> outputs{{.padded_axis = 0, .fill = -1}};
      samples.push_back({std::make_shared<Counting>(outputs, std::vector<Shape>{shape}, true),
                         Source::memory({})});
    }
    Job job(true);
    job.add_field(samples);
    job.run_here([] { return false; });
    REQUIRE(job.column(0).is_stacked() == can_stack);
    if (can_stack) check_padded(job.column(0), shapes, -1);
  }
}

TEST_CASE("padding is never wrapped, cut or made infinite") {
  CHECK(padding::pattern_of(-128, Dtype::kInt8));
  CHECK(padding::pattern_of(65504, Dtype::kFloat16));
  CHECK(padding::pattern_of(NAN, Dtype::kFloat16));
  CHECK_FALSE(padding::pattern_of(128, Dtype::kInt8));
  CHECK_FALSE(padding::pattern_of(-1, Dtype::kUint64));
  CHECK_FALSE(padding::pattern_of(0x1p63, Dtype::kInt64));
  CHECK_FALSE(padding::pattern_of(0.5, Dtype::kUint16));
  CHECK_FALSE(padding::pattern_of(NAN, Dtype::kInt32));
  CHECK_FALSE(padding::pattern_of(65520, Dtype::kFloat16));
}

}  // namespace
}  // namespace feedline
