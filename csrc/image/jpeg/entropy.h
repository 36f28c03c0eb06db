#pragma once

#include <cstdint>
#include <vector>

#include "core/request.h"
#include "image/jpeg/checkpoint_table.h"
#include "image/jpeg/mcu.h"

namespace feedline::jpeg {

// The one scan of a baseline JPEG.
struct Scan {
  ByteSpan data;                    // from its first coded byte to the end of the file
  std::vector<BlockCoding> blocks;  // of one MCU
  int columns = 0;
  int rows = 0;
  int restart_interval = 0;
};

// Decodes chosen MCUs of a scan, in order, and passes over the others as cheaply as it can.
// Everything throws Irregular rather than guess.
class EntropyDecoder {
 public:
  // With `known` checkpoints it jumps. Without, it walks, and notes them on the way.
  EntropyDecoder(Scan scan, Checkpoints known, Task& task);

  // The blocks must be zero.
  void decode(int column, int row, Coefficients* const* blocks);
  // Walks to the end, unless that was done before. Returns the checkpoints noted.
  Checkpoints finish();

 private:
  bool jumps() const { return !known_.empty(); }
  void remove_stuffing();
  void move_to(int column, int row);
  int begin_run(int most);
  void end_run(int count);
  void check_interval_end(std::size_t interval) const;

  Scan scan_;
  Checkpoints known_;
  Task& task_;
  Buffer stream_;
  std::vector<std::uint32_t> interval_ends_;  // in bits
  int spacing_ = 1;                           // MCUs between checkpoints
  int per_row_ = 1;
  Checkpoints noted_;

  StreamState state_;
  int column_ = 0;
  int row_ = 0;
  int until_checkpoint_ = 0;
  int until_restart_ = 0;
};

}  // namespace feedline::jpeg
