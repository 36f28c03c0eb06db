#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <vector>

#include "core/array_spec.h"
#include "core/random.h"
#include "core/source.h"

namespace feedline {

// One of the arrays that a request produces.
struct Output {
  // Set when it does not depend on the data, so that the caller can provide pinned memory.
  std::optional<ArraySpec> known;
  // Set when samples may differ along this axis: any batch is then padded, by default with zeros.
  // The axes before it are never padded.
  std::optional<int> padded_axis;
  // Set when padding has a meaning of its own here, as in a mask. It overrides the batch's value.
  std::optional<double> fill;
  // Of an image or a clip, counted from the end: -1 or -3. It is never padded, and is no part of
  // the sizes. Where it is not set, it is told from the shapes.
  std::optional<int> channel_axis;
  // Set when it is large and nearly always padded, so that any batch learns its shape first.
  bool is_worth_measuring = false;
};

// How often work on the main thread looks for Ctrl-C.
constexpr double kSignalPollSeconds = 0.1;

// What a running request sees of its job.
class Task {
 public:
  virtual ~Task() = default;

  // The memory for output `index`, normally this sample's row of the batch. It has no slack and
  // must be filled whole. Throws DecodeError past max_output_bytes.
  virtual std::uint8_t* claim(int index, const ArraySpec& spec) = 0;

  // Throws Cancelled once nobody wants the result. Cheap; call it in every long loop.
  virtual void check_cancelled() = 0;

  // How many threads this task may keep busy. More than one only if somebody waits for it alone.
  virtual int threads() const { return 1; }
};

// For work that has no outputs, and that nothing cancels.
class IdleTask : public Task {
 public:
  std::uint8_t* claim(int /*index*/, const ArraySpec& /*spec*/) override {
    throw std::logic_error("this task has no outputs");
  }
  void check_cancelled() override {}
};

// How to turn encoded bytes into arrays. Immutable, and shared by samples and threads.
class Request {
 public:
  virtual ~Request() = default;
  virtual std::vector<Output> outputs() const = 0;
  virtual void run(Reader& reader, Random& random, Task& task) const = 0;

  // Tells a padded batch the shapes that run() will claim, by claiming them: the task ends the call
  // at the last output. A request that must decode to know them should return at once instead. It
  // is then run into memory of its own, and copied.
  virtual void measure(Reader& reader, Random& random, Task& task) const {
    run(reader, random, task);
  }
};

}  // namespace feedline
