#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/array_spec.h"
#include "core/buffer.h"
#include "core/request.h"

namespace feedline {

// An array in memory that Python may keep after its job has gone.
struct SharedArray {
  ArraySpec spec;
  std::uint8_t* data = nullptr;
  std::shared_ptr<Buffer> owner;
};

// One output of every sample of a batch. The first row claimed sets the shape of the stacked
// array, and rows of that shape are written in place. Any other row gets memory of its own.
//
// A column that is measured takes its shape from all the rows instead. Each is written unpadded at
// the start of its place, and then spread out there.
class Column {
 public:
  enum class Stacking : std::uint8_t { kNone, kLikeFirst, kMeasured };

  // With a value to `pad` with, rows may differ along more than the output's padded axis.
  Column(Output output, int rows, Stacking stacking, std::optional<double> pad);

  const Output& output() const { return output_; }
  bool is_measured() const { return stacking_ == Stacking::kMeasured; }
  int row_count() const { return static_cast<int>(rows_.size()); }

  // Uses the caller's memory for the stacked array. Call it before any row is written there.
  void borrow(std::uint8_t* memory, ArraySpec row_spec);
  // Chooses a measured column's shape, from the rows that were expected or claimed.
  void plan();
  // The shape of a row of the stacked array, if it is settled before any is written there.
  const std::optional<ArraySpec>& settled() const { return planned_ ? planned_ : output_.known; }

  // These three are safe from many threads, each with its own row.
  // A row that turns out otherwise than expected costs only a copy of the batch.
  void expect(int row, const ArraySpec& spec) { rows_[row].spec = spec; }
  // A rerun task may claim its row again.
  std::uint8_t* claim(int row, const ArraySpec& spec);
  // Once a row is written and the column is planned: pads it in its place.
  void place(int row);

  // After every row is written: stacks rows that were kept apart, padding them if that is allowed.
  void gather();

  // The rest is for a job that has ended.
  bool is_stacked() const { return gathered_; }
  // Empty if the rows cannot be stacked, or are in the caller's memory.
  std::optional<SharedArray> stacked() const;
  // With its padding, if it was placed. Empty if it was never claimed, or is in the caller's
  // memory.
  std::optional<SharedArray> row(int index) const;
  // Without padding. Empty if the row was never claimed or expected.
  const std::optional<ArraySpec>& row_spec(int index) const { return rows_.at(index).spec; }
  // The first row that does not fit the stacked array.
  std::optional<int> misfit() const;

 private:
  struct Row {
    std::optional<ArraySpec> spec;
    SharedArray memory;
    bool is_placed = false;
  };

  bool may_differ(const ArraySpec& row, int axis) const;
  std::optional<ArraySpec> enclosing_spec() const;
  void write_padded(const SharedArray& row, std::uint8_t* out, const ArraySpec& room) const;
  SharedArray place_of(int row, const ArraySpec& room);

  Output output_;
  Stacking stacking_;
  bool pads_;
  double fill_;
  bool gathered_ = false;
  bool borrowed_ = false;
  std::optional<ArraySpec> planned_;
  std::mutex mutex_;
  SharedArray stacked_;  // its spec is one row's
  std::vector<Row> rows_;
};

}  // namespace feedline
