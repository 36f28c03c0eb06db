#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/checksum.h"
#include "core/shared_memory.h"

namespace feedline::jpeg {

// All that decoding needs to start at some MCU.
struct [[gnu::packed]] Checkpoint {
  std::uint32_t bit;  // in the stream without its stuffing
  std::int16_t first_dc;
  std::int16_t second_dc;
  std::int16_t third_dc;
};

using Checkpoints = std::vector<Checkpoint>;

// A hash table of each file's checkpoints, for any number of threads and processes. Any of them may
// be killed at any point, so nobody ever waits, and nothing in the memory is believed: offsets are
// checked, and a record is copied out before its checksum is.
// Nothing is evicted: every epoch reads every file, so evicting the oldest would never hit.
class CheckpointTable {
 public:
  // Change it with the layout, and with the meaning or the spacing of checkpoints.
  static constexpr std::string_view kName = "feedline-jpeg-checkpoints-1";
  static constexpr std::size_t kMostBytes = std::size_t{1} << 39;

  // A file's number, which never changes. The numbers in use stay low.
  using Slot = std::uint32_t;
  // Stands for the disk cache that has a file's checkpoints.
  using CacheId = std::uint32_t;
  static constexpr CacheId kNoCache = 0;

  struct Entry {
    Slot slot;
    Checksum file;
    Checkpoints checkpoints;
  };

  explicit CheckpointTable(std::unique_ptr<SharedMemory> memory);

  static std::size_t record_bytes(std::size_t checkpoints);
  bool has_room(std::size_t checkpoints) const;
  // By all processes' records.
  std::size_t used_bytes() const;
  bool is_shared() const { return memory_->is_shared(); }

  std::optional<Entry> find(const Checksum& file) const;
  // Returns nothing if there is no room. A file that is there already is not stored again.
  std::optional<Slot> add(const Checksum& file, std::span<const Checkpoint> checkpoints,
                          CacheId source);
  // Returns the entry to the first who asks for it on behalf of that cache.
  std::optional<Entry> take_for(CacheId cache, Slot slot);

 private:
  struct Record;
  struct Probe {
    Slot slot;
    bool is_claimed;
  };

  std::optional<Probe> probe(const Checksum& file, bool claims) const;
  Record* record_at(Slot slot) const;
  std::optional<Entry> read(Slot slot) const;
  std::optional<std::size_t> allocate(std::size_t bytes);

  std::unique_ptr<SharedMemory> memory_;
  std::uint64_t* used_ = nullptr;
  std::span<std::uint64_t> slots_;
  std::span<std::uint8_t> records_;
  std::vector<std::size_t> levels_;  // how many buckets each has
};

}  // namespace feedline::jpeg
