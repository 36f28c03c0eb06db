#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "av/video/selection.h"
#include "core/request.h"
#include "transform/transforming_request.h"

namespace feedline::av {

// Which frames a request wants, and what is done to them. Each chain makes one output, and
// the frames' times make the next.
struct ClipOptions {
  std::vector<Chain> chains;
  Selection selection;
  bool unchanged = false;  // a grey video's stored values, in place of RGB

  ClipOptions between(const OperationPtr& first, const OperationPtr& last) const {
    return {chains_between(chains, first, last), selection, unchanged};
  }
  std::vector<Output> outputs() const;
  ArraySpec clip_spec(const ArraySpec& frame, std::int64_t length) const;
  // Choosing takes memory for each frame, so this first throws DecodeError if very many of them
  // are sure to pass max_output_bytes. Only then does it ask for their upright size.
  void check_size_early(std::int64_t frames, const std::function<Size()>& frame_size) const;
  void write_times(const std::vector<std::vector<int>>& chosen, const Timing& timing,
                   Task& task) const;
};

// The chosen frames, and where in the outputs each of them goes.
class Clips {
 public:
  using Plans = std::vector<std::vector<Plan>>;  // by chain, then by clip
  struct Target {
    const Plan* plan;
    std::uint8_t* out;
  };

  Clips(const ClipOptions& options, const std::vector<std::vector<int>>& chosen);

  // Sorted and distinct. If none is chosen it has the first, which shows the outputs' shape.
  std::vector<int> frames() const;
  Plans draw(const Plan& start, Random random) const;
  void claim(const Plans& plans, Task& task);
  // `render` fills the targets. Several threads may write, each its own frames.
  void write(int frame, const Plans& plans, Task& task,
             const std::function<void(std::span<const Target>)>& render) const;

 private:
  const ClipOptions& options_;
  std::size_t clip_count_;
  std::size_t length_;
  std::map<int, std::vector<std::size_t>> places_;
  std::vector<std::uint8_t*> outputs_;
};

}  // namespace feedline::av
