#include "image/jpeg/checkpoints.h"

#include <atomic>
#include <bit>
#include <cstdlib>

#include "core/bytes.h"

namespace feedline::jpeg {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(Checkpoint) == 10);

constexpr std::size_t kPackBytes = std::size_t{16} << 20;

std::atomic<std::size_t> table_bytes{100'000'000};
std::atomic<bool> is_sharing{false};

std::shared_ptr<CheckpointTable> open_table() {
  const char* group = std::getenv("FEEDLINE_CHECKPOINT_GROUP");  // NOLINT(concurrency-mt-unsafe)
  const std::string name =
      std::string(CheckpointTable::kName) + '/' + (group != nullptr ? group : "");
  auto memory = is_sharing ? SharedMemory::join(name, table_bytes) : nullptr;
  if (!memory) memory = SharedMemory::alone(table_bytes);
  return memory ? std::make_shared<CheckpointTable>(std::move(memory)) : nullptr;
}

CheckpointTable::CacheId id_of(std::string_view cache) {
  return static_cast<CheckpointTable::CacheId>(checksum(as_bytes(cache))[0]) | 1;
}

}  // namespace

void CheckpointStore::share(std::size_t budget) {
  table_bytes = std::min(budget, CheckpointTable::kMostBytes);
  is_sharing = true;
}

std::size_t CheckpointStore::budget() { return table_bytes; }

Checkpoints CheckpointStore::find(const Checksum& file) {
  const auto current = table();
  auto entry = current ? current->find(file) : std::nullopt;
  if (!entry) return {};
  count(*current, entry->slot, entry->checkpoints.size(), true);
  return std::move(entry->checkpoints);
}

void CheckpointStore::add(const Checksum& file, const Checkpoints& checkpoints) {
  const auto current = table();
  if (!current) return;
  if (const auto slot = current->add(file, checkpoints, CheckpointTable::kNoCache))
    count(*current, *slot, checkpoints.size(), true);
}

void CheckpointStore::clear() {
  const std::lock_guard lock(mutex_);
  table_.reset();
  is_counted_.clear();
  unexported_.clear();
  files_ = bytes_ = 0;
}

std::pair<std::size_t, std::size_t> CheckpointStore::files_and_bytes() {
  const std::lock_guard lock(mutex_);
  return {files_, bytes_};
}

std::shared_ptr<CheckpointTable> CheckpointStore::table() {
  const std::lock_guard lock(mutex_);
  if (!table_) table_ = open_table();
  return *table_;
}

std::string CheckpointStore::export_new(std::string_view cache) {
  const CheckpointTable::CacheId id = id_of(cache);
  const std::lock_guard lock(mutex_);
  std::string pack;
  const auto append = [&](const void* data, std::size_t size) {
    pack.append(static_cast<const char*>(data), size);
  };
  for (; table_ && !unexported_.empty() && pack.size() < kPackBytes; unexported_.pop_back()) {
    const auto entry = (*table_)->take_for(id, unexported_.back());
    if (!entry) continue;
    const auto size = static_cast<std::uint32_t>(entry->checkpoints.size());
    append(entry->file.data(), sizeof(Checksum));
    append(&size, sizeof size);
    append(entry->checkpoints.data(), size * sizeof(Checkpoint));
  }
  return pack;
}

bool CheckpointStore::import(ByteSpan pack, std::string_view cache) {
  const auto current = table();
  if (!current) return false;
  const CheckpointTable::CacheId id = id_of(cache);
  ByteCursor cursor(pack);
  Checksum file{};
  std::uint32_t size = 0;
  Checkpoints checkpoints;
  while (cursor.read(file.data(), sizeof file) + cursor.read(&size, sizeof size) ==
         sizeof file + sizeof size) {
    const std::size_t bytes = size * sizeof(Checkpoint);
    if (size == 0 || bytes > pack.size() - cursor.position()) break;
    checkpoints.resize(size);
    cursor.read(checkpoints.data(), bytes);
    if (const auto slot = current->add(file, checkpoints, id)) {
      count(*current, *slot, size, false);
    } else if (!current->has_room(size)) {
      return false;
    }
  }
  return true;
}

void CheckpointStore::count(const CheckpointTable& table, CheckpointTable::Slot slot,
                            std::size_t checkpoints, bool needs_export) {
  const std::lock_guard lock(mutex_);
  if (!table_ || table_->get() != &table) return;  // it was cleared meanwhile
  if (slot >= is_counted_.size()) is_counted_.resize(slot + 1);
  if (is_counted_[slot]) return;
  is_counted_[slot] = true;
  ++files_;
  bytes_ += CheckpointTable::record_bytes(checkpoints);
  if (needs_export) unexported_.push_back(slot);
}

}  // namespace feedline::jpeg
