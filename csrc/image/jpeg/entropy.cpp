#include "image/jpeg/entropy.h"

#include <algorithm>
#include <cstring>

#include "image/jpeg/stuffing.h"

namespace feedline::jpeg {
namespace {

// Stored checkpoints depend on this: about 2% of the file's size.
constexpr std::size_t kBytesPerCheckpoint = 512;
constexpr std::size_t kLongestStream = std::size_t{1} << 28;

}  // namespace

EntropyDecoder::EntropyDecoder(Scan scan, Checkpoints known, Task& task)
    : scan_(std::move(scan)),
      known_(std::move(known)),
      task_(task),
      until_restart_(scan_.restart_interval) {
  remove_stuffing();
  const std::size_t row_bytes = interval_ends_.back() / 8 / scan_.rows;
  const auto wanted =
      static_cast<int>(std::clamp<std::size_t>(row_bytes / kBytesPerCheckpoint, 1, scan_.columns));
  spacing_ = (scan_.columns + wanted - 1) / wanted;
  per_row_ = (scan_.columns + spacing_ - 1) / spacing_;
  const std::size_t count = std::size_t{1} * per_row_ * scan_.rows;
  if (jumps() && known_.size() != count) throw Irregular();
  if (!jumps()) noted_.reserve(count);
}

// Also finds the restart markers, which must come in turn, and the end marker, which must follow.
void EntropyDecoder::remove_stuffing() {
  constexpr std::uint8_t kFirstRestart = 0xD0;
  constexpr std::uint8_t kEndOfImage = 0xD9;
  if (scan_.data.size() > kLongestStream) throw Irregular();
  stream_ = Buffer(scan_.data.size() + kMostMcuBytes);
  const std::uint8_t* in = scan_.data.data();
  const std::uint8_t* const end = in + scan_.data.size();
  std::uint8_t* out = stream_.data();
  for (std::uint8_t marker = 0; marker != kEndOfImage;) {
    copy_until_marker(in, end, out);
    if (end - in < 2) throw Irregular();
    marker = in[1];
    in += 2;
    if (marker != kEndOfImage && marker != kFirstRestart + interval_ends_.size() % 8)
      throw Irregular();
    interval_ends_.push_back(static_cast<std::uint32_t>(out - stream_.data()) * 8);
  }
  std::memset(out, 0, kMostMcuBytes);
  const std::int64_t mcus = std::int64_t{scan_.columns} * scan_.rows;
  const std::int64_t interval = scan_.restart_interval > 0 ? scan_.restart_interval : mcus;
  if (std::ssize(interval_ends_) != (mcus + interval - 1) / interval) throw Irregular();
}

void EntropyDecoder::decode(int column, int row, Coefficients* const* blocks) {
  if (column != column_ || row != row_) move_to(column, row);
  begin_run(1);
  decode_mcu(stream_.data(), scan_.blocks, state_, blocks);
  end_run(1);
}

Checkpoints EntropyDecoder::finish() {
  if (jumps()) return {};
  move_to(0, scan_.rows);
  check_interval_end(interval_ends_.size() - 1);
  return std::move(noted_);
}

void EntropyDecoder::move_to(int column, int row) {
  if (const int start = column / spacing_ * spacing_; jumps() && (row > row_ || start > column_)) {
    const Checkpoint& checkpoint = known_[std::size_t{1} * row * per_row_ + column / spacing_];
    if (checkpoint.bit > interval_ends_.back()) throw Irregular();
    state_.bit = checkpoint.bit;
    state_.dc = {checkpoint.first_dc, checkpoint.second_dc, checkpoint.third_dc};
    column_ = start;
    row_ = row;
    if (const int interval = scan_.restart_interval; interval > 0) {
      until_restart_ = interval - (row * scan_.columns + start) % interval;
    }
  }
  while (row_ < row || column_ < column) {
    const int count = begin_run((row_ < row ? scan_.columns : column) - column_);
    skip_mcus(stream_.data(), scan_.blocks, state_, count, interval_ends_.back());
    end_run(count);
  }
}

// Returns how many MCUs, up to `most`, come before the next restart or checkpoint.
int EntropyDecoder::begin_run(int most) {
  if (scan_.restart_interval > 0) {
    if (until_restart_ == 0) {
      const std::size_t ended = (row_ * scan_.columns + column_) / scan_.restart_interval - 1;
      check_interval_end(ended);
      state_.bit = interval_ends_[ended];
      state_.dc = {};
      until_restart_ = scan_.restart_interval;
    }
    most = std::min(most, until_restart_);
  }
  if (jumps()) return most;
  if (until_checkpoint_ == 0) {
    noted_.push_back({state_.bit, static_cast<std::int16_t>(state_.dc[0]),
                      static_cast<std::int16_t>(state_.dc[1]),
                      static_cast<std::int16_t>(state_.dc[2])});
    until_checkpoint_ = spacing_;
  }
  return std::min(most, until_checkpoint_);
}

void EntropyDecoder::end_run(int count) {
  if (state_.bit > interval_ends_.back()) throw Irregular();
  until_restart_ -= count;
  until_checkpoint_ -= count;
  column_ += count;
  if (column_ < scan_.columns) return;
  task_.check_cancelled();
  column_ = until_checkpoint_ = 0;
  ++row_;
}

// Only the bits that fill its last byte may be left.
void EntropyDecoder::check_interval_end(std::size_t interval) const {
  if (state_.bit > interval_ends_[interval] || interval_ends_[interval] - state_.bit >= 8)
    throw Irregular();
}

}  // namespace feedline::jpeg
