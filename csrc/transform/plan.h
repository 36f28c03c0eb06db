#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "core/array_spec.h"
#include "transform/annotations.h"
#include "transform/moves.h"
#include "transform/pixels.h"
#include "transform/tensor_format.h"
#include "transform/view.h"

namespace feedline {

// What a chain of transforms does to one sample, with every random choice made.
// A decoder renders view() from what it decodes, and hands the planes to finish().
// A clip's frames share one plan.
class Plan {
 public:
  // May replace the planes with others of their size.
  using ColourStep = std::function<void(Planes&)>;
  using TensorStep = std::function<void(std::uint8_t* tensor, const TensorFormat& format)>;
  using ValueTable = std::vector<std::uint8_t>;

  Plan(Size stored, Orientation orientation, Bands bands);

  const View& view() const { return view_; }
  // True when the result is the stored image itself, with its channels last.
  bool is_identity() const;
  ArraySpec spec() const { return format_.spec(size_, bands_.count); }
  // Renders the first view from `pixels`, and finishes.
  void run(const Pixels& pixels, std::uint8_t* out) const;
  // Runs what follows the first view, and writes spec().bytes() bytes.
  void finish(Planes planes, std::uint8_t* out) const;

  // The rest is for operations, which call it in the chain's order.
  Size size() const { return size_; }
  Bands bands() const { return bands_; }
  int channels() const { return bands_.count; }
  void add(Move move);
  void add_colour_step(ColourStep step) { add_colour_step(std::move(step), channels()); }
  void add_colour_step(ColourStep step, int channels_after);
  TensorFormat& format() { return format_; }
  // The levels become these values, in place of the format's scaling.
  void set_value_table(std::shared_ptr<const ValueTable> table) { value_table_ = std::move(table); }
  void add_tensor_step(TensorStep step) { tensor_steps_.push_back(std::move(step)); }

  // While it keeps them, every move takes the nearest sample, so that no new value appears.
  void keep_values(bool keeps = true) { keeps_values_ = keeps; }
  bool keeps_values() const { return keeps_values_; }

  // These follow the moves from here on, which are all that moves() then lists.
  void annotate(Annotations annotations);
  Annotations& annotations() { return annotations_; }
  const std::vector<Move>& moves() const { return moves_; }

  // Ends the drawing. Going backwards, it cuts each stage down to what the next one reads.
  void narrow();

 private:
  struct Stage {
    std::variant<std::monostate, ColourStep, Pad, Warp> work;
    Size input;
    Rect part;  // of the work's result, which is all that it makes
    View view;  // of the work's result
  };

  View& last_view() { return stages_.empty() ? view_ : stages_.back().view; }
  void check_is_unfinished() const;
  void add_stage(decltype(Stage::work) work, Size size_after);
  void finish_from(std::size_t stage, Planes planes, std::uint8_t* out) const;

  Size stored_;
  Size size_;
  Bands bands_;
  bool keeps_values_ = false;
  View view_;
  std::vector<Stage> stages_;
  std::vector<Move> moves_;
  Annotations annotations_;
  TensorFormat format_;
  std::shared_ptr<const ValueTable> value_table_;
  std::vector<TensorStep> tensor_steps_;
};

}  // namespace feedline
