#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "image/jpeg/checkpoint_table.h"

namespace feedline::jpeg {

// Checkpoints by the checksum of a file's bytes, so that a changed file never finds old ones.
// A file is here only if all of its stream was walked and found regular.
// This is one process's use of a table. Get it with per_process<CheckpointStore>().
class CheckpointStore {
 public:
  // From the next clear() on, the table is that of all processes with the same user, budget and
  // FEEDLINE_CHECKPOINT_GROUP, if the system allows. Without this call it is private.
  static void share(std::size_t budget);
  static std::size_t budget();

  // Empty if there are none.
  Checkpoints find(const Checksum& file);
  void add(const Checksum& file, const Checkpoints& checkpoints);
  // Lets go of the table, which other processes keep as it is.
  void clear();
  // Of the files that this process has noted, found or imported.
  std::pair<std::size_t, std::size_t> files_and_bytes();
  // Joins it if need be. Null if there is no memory for one.
  std::shared_ptr<CheckpointTable> table();

  // Version 1 of a pack is, for each file: its checksum, a u32 count, and that many Checkpoints,
  // all little-endian. Returns some of this process's files that no process has yet exported to the
  // disk cache of that name or imported from it, or nothing.
  std::string export_new(std::string_view cache = {});
  // Ignores a cut record. Returns whether there is room for more.
  bool import(ByteSpan pack, std::string_view cache = {});

 private:
  void count(const CheckpointTable& table, CheckpointTable::Slot slot, std::size_t checkpoints,
             bool needs_export);

  std::mutex mutex_;
  std::optional<std::shared_ptr<CheckpointTable>> table_;  // once it has been asked for
  std::vector<bool> is_counted_;                           // by slot
  std::vector<CheckpointTable::Slot> unexported_;
  std::size_t files_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace feedline::jpeg
