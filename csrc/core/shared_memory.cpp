// This is a System V segment. Unlike a file in /dev/shm, it does not depend on the size of that
// folder, which is 64 MB in a container, and Linux lets others attach it after its removal. So it
// is removed at once, and lives on only while it is attached.
//
// Removal frees its key, so later processes look for it among all segments, by the label at its
// start. The key only makes those that start together create the same one.

#include "core/shared_memory.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <atomic>

#include "core/bytes.h"
#include "core/checksum.h"

namespace feedline {
namespace {

constexpr int kOwnerOnly = 0600;

bool is_ours(const shmid_ds& status, std::size_t size) {
  return status.shm_perm.cuid == geteuid() && status.shm_perm.uid == geteuid() &&
         (status.shm_perm.mode & 0777) == kOwnerOnly && status.shm_segsz == size;
}

bool is_ours(int segment, std::size_t size) {
  shmid_ds status{};
  return shmctl(segment, IPC_STAT, &status) == 0 && is_ours(status, size);
}

}  // namespace

std::unique_ptr<SharedMemory> SharedMemory::join(std::string_view name, std::size_t size) {
  if (size <= kLabelBytes) return nullptr;
  const std::uint64_t label =
      checksum(as_bytes(name), size ^ std::uint64_t{geteuid()} << 40)[0] | 1;
  // A segment can vanish between two steps, and the key can be somebody else's.
  const auto key = static_cast<key_t>(label);
  for (const key_t tried : {key, key, key_t{IPC_PRIVATE}}) {
    if (auto found = find(label, size)) return found;
    const int segment = shmget(tried, size, IPC_CREAT | SHM_NORESERVE | kOwnerOnly);
    if (!is_ours(segment, size)) continue;
    auto made = attach(segment, size);
    // Another process may have freed the key since the last search.
    auto found = find(label, size);
    if (made && !found) std::atomic_ref(made->label()) = label;
    shmctl(segment, IPC_RMID, nullptr);
    if (found) return found;
    if (made) return made;
  }
  return nullptr;
}

std::unique_ptr<SharedMemory> SharedMemory::alone(std::size_t size) {
  if (size <= kLabelBytes) return nullptr;
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  return std::unique_ptr<SharedMemory>(new SharedMemory(start, size, false));
}

SharedMemory::SharedMemory(void* start, std::size_t size, bool is_shared)
    : whole_(static_cast<std::uint8_t*>(start), size), is_shared_(is_shared) {
  madvise(start, size, MADV_DONTFORK);
  madvise(start, size, MADV_DONTDUMP);
}

SharedMemory::~SharedMemory() {
  if (is_shared_) {
    shmdt(whole_.data());
  } else {
    munmap(whole_.data(), whole_.size());
  }
}

std::unique_ptr<SharedMemory> SharedMemory::attach(int segment, std::size_t size) {
  void* start = shmat(segment, nullptr, 0);
  if (start == MAP_FAILED) return nullptr;
  // Only now can the number no longer pass to another segment.
  if (is_ours(segment, size))
    return std::unique_ptr<SharedMemory>(new SharedMemory(start, size, true));
  shmdt(start);
  return nullptr;
}

std::unique_ptr<SharedMemory> SharedMemory::find(std::uint64_t label, std::size_t size) {
  shmid_ds status{};
  static_assert(sizeof status >= sizeof(shm_info));
  const int last = shmctl(0, SHM_INFO, &status);
  for (int index = 0; index <= last; ++index) {
    const int segment = shmctl(index, SHM_STAT, &status);
    if (segment < 0 || !is_ours(status, size)) continue;
    auto memory = attach(segment, size);
    if (!memory || std::atomic_ref(memory->label()) != label) continue;
    shmctl(segment, IPC_RMID, nullptr);  // its maker may have been killed just before that
    return memory;
  }
  return nullptr;
}

std::uint64_t& SharedMemory::label() const {
  return *reinterpret_cast<std::uint64_t*>(whole_.data());
}

}  // namespace feedline
