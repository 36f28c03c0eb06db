#include "core/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <new>
#include <thread>
#include <vector>

#include "core/per_process.h"

namespace feedline {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kMappedFrom = 2 * kHugePage;
#ifdef FEEDLINE_SANITIZED
constexpr std::size_t kRecycledFrom = SIZE_MAX;  // a sanitizer must see every free
#else
constexpr std::size_t kRecycledFrom = std::size_t{32} << 10;
#endif
constexpr auto kIdleTime = std::chrono::seconds(3);
// Without a pool nobody releases idle blocks, so few are kept.
constexpr std::size_t kMostIdleUntended = std::size_t{64} << 20;
constexpr std::size_t kMostIdleTended = std::size_t{4} << 30;

std::size_t round_up(std::size_t value, std::size_t unit) {
  return (value + unit - 1) / unit * unit;
}

// Scratch blocks come in all sizes and each class keeps some idle, so their classes are few. A
// large block wastes at most a quarter of itself.
std::size_t capacity_for(std::size_t size) {
  if (size > SIZE_MAX / 4) throw std::bad_alloc();
  size += Buffer::kSlack;
  if (size < kRecycledFrom) return round_up(size, kAlignment);
  if (size <= kMappedFrom) return std::bit_ceil(size);
  return round_up(size, std::max(std::bit_floor(size) / 4, kHugePage));
}

bool is_mapped(std::size_t capacity) { return capacity >= std::max(kMappedFrom, kRecycledFrom); }

std::uint8_t* allocate(std::size_t capacity) {
  void* block = nullptr;
  if (is_mapped(capacity)) {
    block = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc();
    madvise(block, capacity, MADV_HUGEPAGE);
  } else {
    block = std::aligned_alloc(kAlignment, capacity);
    if (block == nullptr) throw std::bad_alloc();
  }
  return static_cast<std::uint8_t*>(block);
}

void deallocate(std::uint8_t* block, std::size_t capacity) {
  if (is_mapped(capacity)) {
    munmap(block, capacity);
  } else {
    std::free(block);
  }
}

class Recycler {
 public:
  // Large arrays can differ in size from batch to batch, as padded ones do. So one may get a block
  // of up to twice its `capacity`, which then becomes that.
  std::uint8_t* take(std::size_t& capacity) {
    const std::lock_guard lock(mutex_);
    const auto end = idle_.upper_bound(is_mapped(capacity) ? 2 * capacity : capacity);
    const auto found = std::find_if(idle_.lower_bound(capacity), end,
                                    [](const auto& each) { return !each.second.empty(); });
    if (found == end) return nullptr;
    capacity = found->first;
    std::vector<Idle>& blocks = found->second;
    // A block that this thread used last is likely still in its core's cache.
    const auto thread = std::this_thread::get_id();
    auto chosen = std::find_if(blocks.rbegin(), blocks.rend(),
                               [&](const Idle& idle) { return idle.thread == thread; });
    if (chosen == blocks.rend()) chosen = blocks.rbegin();
    std::uint8_t* block = chosen->block;
    blocks.erase(std::next(chosen).base());
    idle_bytes_ -= capacity;
    return block;
  }

  bool keep(std::uint8_t* block, std::size_t capacity) noexcept {
    const std::lock_guard lock(mutex_);
    if (idle_bytes_ + capacity > most_idle_) return false;
    try {
      idle_[capacity].push_back({block, std::this_thread::get_id(), Clock::now()});
    } catch (const std::bad_alloc&) {
      return false;
    }
    idle_bytes_ += capacity;
    return true;
  }

  void release_idle() {
    std::vector<std::pair<std::uint8_t*, std::size_t>> stale;
    {
      const std::lock_guard lock(mutex_);
      most_idle_ = kMostIdleTended;
      const auto cutoff = Clock::now() - kIdleTime;
      for (auto& [capacity, blocks] : idle_) {
        auto idle = blocks.begin();
        for (; idle != blocks.end() && idle->since < cutoff; ++idle) {
          stale.emplace_back(idle->block, capacity);
          idle_bytes_ -= capacity;
        }
        blocks.erase(blocks.begin(), idle);
      }
    }
    for (const auto& [block, capacity] : stale) deallocate(block, capacity);
  }

 private:
  struct Idle {
    std::uint8_t* block;
    std::thread::id thread;
    Clock::time_point since;
  };

  std::mutex mutex_;
  std::map<std::size_t, std::vector<Idle>> idle_;  // by capacity, oldest first
  std::size_t idle_bytes_ = 0;
  std::size_t most_idle_ = kMostIdleUntended;
};

}  // namespace

Buffer::Buffer(std::size_t size) : size_(size), capacity_(capacity_for(size)) {
  if (capacity_ >= kRecycledFrom) data_ = per_process<Recycler>().take(capacity_);
  if (data_ == nullptr) data_ = allocate(capacity_);
}

Buffer::~Buffer() {
  if (data_ == nullptr) return;
  if (capacity_ >= kRecycledFrom && per_process<Recycler>().keep(data_, capacity_)) return;
  deallocate(data_, capacity_);
}

void release_idle_buffers() { per_process<Recycler>().release_idle(); }

}  // namespace feedline
