#include "core/column.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/limits.h"
#include "core/padding.h"

namespace feedline {
namespace {

// The most memory reserved on the guess that all rows are like the first.
constexpr std::size_t kMostGuessed = std::size_t{1} << 30;

SharedArray allocate(const ArraySpec& spec, int count) {
  auto owner = std::make_shared<Buffer>(spec.stacked(count).bytes());
  return {spec, owner->data(), owner};
}

bool fits(const ArraySpec& spec, const ArraySpec& room) {
  return spec.dtype == room.dtype && std::ranges::equal(spec.shape, room.shape, std::less_equal());
}

bool is_within_limit(const ArraySpec& row, int count) {
  return std::cmp_less_equal(row.stacked(count).bytes(), limits().max_output_bytes.load());
}

}  // namespace

Column::Column(Output output, int rows, Stacking stacking, std::optional<double> pad)
    : output_(std::move(output)),
      stacking_(stacking),
      pads_(pad.has_value()),
      fill_(output_.fill.value_or(pad.value_or(0))),
      rows_(rows) {}

void Column::borrow(std::uint8_t* memory, ArraySpec row_spec) {
  if (planned_ && row_spec != *planned_) throw std::invalid_argument("the rows do not fit");
  stacked_ = {std::move(row_spec), memory, nullptr};
  borrowed_ = true;
}

void Column::plan() {
  if (stacking_ != Stacking::kMeasured) return;
  // Over the limit, it is the decoded rows that decide: a damaged header may state any size.
  if (const auto spec = enclosing_spec(); spec && is_within_limit(*spec, row_count()))
    planned_ = spec;
}

// Empty if the stacked array has rows of another shape than `room`.
SharedArray Column::place_of(int row, const ArraySpec& room) {
  const std::lock_guard lock(mutex_);
  const bool worth_stacking = settled() || room.stacked(row_count()).bytes() <= kMostGuessed;
  if (stacked_.data == nullptr && !borrowed_ && worth_stacking) {
    stacked_ = allocate(room, row_count());
  }
  if (stacked_.data == nullptr || stacked_.spec != room) return {};
  return {room, stacked_.data + row * room.bytes(), stacked_.owner};
}

std::uint8_t* Column::claim(int row, const ArraySpec& spec) {
  check_output_size(spec.bytes());
  SharedArray memory;
  if (stacking_ == Stacking::kLikeFirst) memory = place_of(row, spec);
  if (planned_ && fits(spec, *planned_)) memory = place_of(row, *planned_);
  if (memory.data == nullptr) memory = allocate(spec, 1);
  memory.spec = spec;
  rows_[row] = {spec, std::move(memory)};
  return rows_[row].memory.data;
}

void Column::place(int row) {
  SharedArray& memory = rows_[row].memory;
  if (!planned_ || memory.data == nullptr || !fits(memory.spec, *planned_)) return;
  SharedArray padded = place_of(row, *planned_);
  if (padded.data == nullptr) return;
  write_padded(memory, padded.data, padded.spec);
  memory = std::move(padded);
  rows_[row].is_placed = true;
}

// A row with nothing along the padded axis has no say in the later ones.
bool Column::may_differ(const ArraySpec& row, int axis) const {
  const auto padded = output_.padded_axis;
  if (!padded) return pads_;
  return axis == *padded || (axis > *padded && (pads_ || row.shape.at(*padded) == 0));
}

// Empty if the rows cannot be padded to one shape. Python then finds out why, and names them.
std::optional<ArraySpec> Column::enclosing_spec() const {
  std::optional<ArraySpec> result;
  for (const Row& row : rows_) {
    if (!row.spec) continue;
    if (!result) result = row.spec;
    const auto& [dtype, shape] = *row.spec;
    if (dtype != result->dtype || shape.size() != result->shape.size()) return std::nullopt;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      result->shape[axis] = std::max(result->shape[axis], shape[axis]);
  }
  if (!result) return std::nullopt;
  const bool can_pad = padding::pattern_of(fill_, result->dtype) &&
                       (!pads_ || is_within_limit(*result, row_count()));
  for (const Row& row : rows_) {
    for (int axis = 0; row.spec && axis < std::ssize(result->shape); ++axis) {
      const bool differs = row.spec->shape[axis] != result->shape[axis];
      if (differs && !(can_pad && may_differ(*row.spec, axis))) return std::nullopt;
    }
  }
  return result;
}

void Column::write_padded(const SharedArray& row, std::uint8_t* out, const ArraySpec& room) const {
  const auto fill = padding::pattern_of(fill_, room.dtype).value_or(padding::Pattern{});
  padding::write(row.data, row.spec, out, room, fill);
}

void Column::gather() {
  if (stacking_ == Stacking::kNone) return;
  if (planned_) {
    gathered_ = std::ranges::all_of(rows_, &Row::is_placed) && enclosing_spec() == planned_;
    return;
  }
  if (misfit()) {
    const auto spec = borrowed_ ? std::nullopt : enclosing_spec();
    if (!spec) return;
    const SharedArray whole = allocate(*spec, row_count());
    for (int i = 0; i < row_count(); ++i) {
      write_padded(rows_[i].memory, whole.data + i * spec->bytes(), *spec);
    }
    stacked_ = whole;
  }
  gathered_ = true;
}

std::optional<SharedArray> Column::stacked() const {
  if (!gathered_ || borrowed_) return std::nullopt;
  return SharedArray{stacked_.spec.stacked(row_count()), stacked_.data, stacked_.owner};
}

std::optional<SharedArray> Column::row(int index) const {
  if (rows_.at(index).memory.owner == nullptr) return std::nullopt;
  return rows_[index].memory;
}

std::optional<int> Column::misfit() const {
  for (int i = 0; i < row_count(); ++i) {
    const SharedArray& row = rows_[i].memory;
    if (row.data != nullptr && row.owner != stacked_.owner) return i;
  }
  return std::nullopt;
}

}  // namespace feedline
