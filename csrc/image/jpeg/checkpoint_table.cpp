// The memory holds a count of used bytes, then the slots, then the records in the order of their
// coming. Slots are in levels, each four times the one before, and a file takes the first free slot
// in its buckets of all levels. So few files touch few pages, and nothing is ever moved.
//
// A slot holds part of the file's checksum and the place of its record. It is claimed with no place
// first, so that ranks that load the same pack at the same time store each file once.

#include "image/jpeg/checkpoint_table.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace feedline::jpeg {
namespace {

constexpr std::size_t kHeaderBytes = 64;
constexpr std::size_t kBucketSlots = 8;
// In the last level. That leaves slots for the smallest records to fill most of the memory.
constexpr std::size_t kBytesPerBucket = kBucketSlots * 384;
constexpr std::size_t kFewestBuckets = 256;
constexpr std::size_t kAlignment = 8;
constexpr std::uint64_t kPlaceMask = CheckpointTable::kMostBytes / kAlignment - 1;
// More than the longest stream gives.
constexpr std::size_t kMostCheckpoints = std::size_t{1} << 20;

static_assert(std::atomic_ref<std::uint64_t>::is_always_lock_free);

ByteSpan bytes_of(const auto& items) {
  return {reinterpret_cast<const std::uint8_t*>(items.data()), std::span(items).size_bytes()};
}

std::uint64_t check_of(const Checksum& file, std::span<const Checkpoint> checkpoints) {
  return keyed_checksum(bytes_of(file), bytes_of(checkpoints))[0];
}

// Never zero, which marks a free slot.
std::uint64_t tag_of(const Checksum& file) { return (file[1] & ~kPlaceMask) | (kPlaceMask + 1); }

}  // namespace

// Its checkpoints follow it.
struct CheckpointTable::Record {
  Checksum file;
  std::uint64_t check;
  std::uint32_t count;
  CacheId cache;  // the only field that changes
};

CheckpointTable::CheckpointTable(std::unique_ptr<SharedMemory> memory)
    : memory_(std::move(memory)) {
  const std::span<std::uint8_t> bytes = memory_->bytes();
  if (bytes.size() < kHeaderBytes + kBucketSlots * sizeof(std::uint64_t)) return;
  std::size_t slots = 0;
  for (std::size_t buckets = bytes.size() / kBytesPerBucket + 1;; buckets /= 4) {
    levels_.insert(levels_.begin(), buckets);
    slots += buckets * kBucketSlots;
    if (buckets / 4 < kFewestBuckets) break;
  }
  used_ = reinterpret_cast<std::uint64_t*>(bytes.data());
  slots_ = {reinterpret_cast<std::uint64_t*>(bytes.data() + kHeaderBytes), slots};
  records_ = bytes.subspan(kHeaderBytes + slots_.size_bytes());
}

std::size_t CheckpointTable::record_bytes(std::size_t checkpoints) {
  return sizeof(Record) +
         (checkpoints * sizeof(Checkpoint) + kAlignment - 1) / kAlignment * kAlignment;
}

bool CheckpointTable::has_room(std::size_t checkpoints) const {
  return checkpoints <= kMostCheckpoints &&
         record_bytes(checkpoints) <= records_.size() - used_bytes();
}

std::size_t CheckpointTable::used_bytes() const {
  if (used_ == nullptr) return 0;
  return std::min<std::size_t>(std::atomic_ref(*used_), records_.size());
}

std::optional<CheckpointTable::Entry> CheckpointTable::find(const Checksum& file) const {
  const auto found = probe(file, false);
  auto entry = found ? read(found->slot) : std::nullopt;
  if (entry && entry->file != file) entry.reset();
  return entry;
}

std::optional<CheckpointTable::Slot> CheckpointTable::add(const Checksum& file,
                                                          std::span<const Checkpoint> checkpoints,
                                                          CacheId source) {
  const auto found = probe(file, has_room(checkpoints.size()));
  if (!found) return std::nullopt;
  const Slot slot = found->slot;
  if (Record* there = record_at(slot); there == nullptr) {
    // Somebody is writing it, or was killed at that. In that case a later decode takes over.
    if (!found->is_claimed && source != kNoCache) return slot;
  } else if (const auto entry = read(slot); entry && entry->file == file) {
    if (source != kNoCache) std::atomic_ref(there->cache) = source;
    return slot;
  }
  const auto offset = allocate(record_bytes(checkpoints.size()));
  if (!offset) return std::nullopt;
  const Record record{file, check_of(file, checkpoints),
                      static_cast<std::uint32_t>(checkpoints.size()), source};
  std::memcpy(&records_[*offset], &record, sizeof record);
  std::ranges::copy(bytes_of(checkpoints), &records_[*offset] + sizeof record);
  const std::atomic_ref word(slots_[slot]);
  word = tag_of(file) | (*offset / kAlignment + 1);
  return slot;
}

std::optional<CheckpointTable::Entry> CheckpointTable::take_for(CacheId cache, Slot slot) {
  Record* record = record_at(slot);
  if (record == nullptr || std::atomic_ref(record->cache).exchange(cache) == cache)
    return std::nullopt;
  return read(slot);
}

std::optional<CheckpointTable::Probe> CheckpointTable::probe(const Checksum& file,
                                                             bool claims) const {
  const std::uint64_t tag = tag_of(file);
  std::uint64_t hash = file[0];
  std::size_t level_start = 0;
  for (const std::size_t buckets : levels_) {
    hash *= 0x9E3779B97F4A7C15;
    const std::size_t first = (level_start + ((hash >> 32) * buckets >> 32)) * kBucketSlots;
    for (auto slot = static_cast<Slot>(first); slot < first + kBucketSlots; ++slot) {
      const std::atomic_ref word(slots_[slot]);
      std::uint64_t seen = word;
      if (seen == 0 && !claims) return std::nullopt;
      if (seen == 0 && word.compare_exchange_strong(seen, tag)) return Probe{slot, true};
      if ((seen & ~kPlaceMask) != tag) continue;
      const Record* record = record_at(slot);
      if (record == nullptr || record->file == file) return Probe{slot, false};
    }
    level_start += buckets;
  }
  return std::nullopt;
}

CheckpointTable::Record* CheckpointTable::record_at(Slot slot) const {
  const std::uint64_t place = std::atomic_ref(slots_[slot]) & kPlaceMask;
  if (place == 0 || (place - 1) * kAlignment + sizeof(Record) > records_.size()) return nullptr;
  return reinterpret_cast<Record*>(&records_[(place - 1) * kAlignment]);
}

std::optional<CheckpointTable::Entry> CheckpointTable::read(Slot slot) const {
  Record* record = record_at(slot);
  if (record == nullptr) return std::nullopt;
  const auto* first = reinterpret_cast<const Checkpoint*>(record + 1);
  const std::size_t left =
      records_.data() + records_.size() - reinterpret_cast<const std::uint8_t*>(first);
  const std::size_t count = std::atomic_ref(record->count);
  if (count > std::min(left / sizeof(Checkpoint), kMostCheckpoints)) return std::nullopt;
  Entry entry{slot, record->file, Checkpoints(first, first + count)};
  if (check_of(entry.file, entry.checkpoints) != record->check) return std::nullopt;
  return entry;
}

std::optional<std::size_t> CheckpointTable::allocate(std::size_t bytes) {
  const std::atomic_ref used(*used_);
  for (std::uint64_t start = used; start <= records_.size() && bytes <= records_.size() - start;) {
    if (used.compare_exchange_weak(start, start + bytes)) return start;
  }
  return std::nullopt;
}

}  // namespace feedline::jpeg
