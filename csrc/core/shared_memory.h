#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace feedline {

// Memory that starts as zeros, and takes pages only as they are written. A forked child does not
// inherit it, but can join like any other process.
class SharedMemory {
 public:
  // One copy for all processes of this user that give the same name and size. The kernel frees it
  // when the last of them lets go, however that ends. Returns null if the system refuses.
  static std::unique_ptr<SharedMemory> join(std::string_view name, std::size_t size);
  // The same for this process only.
  static std::unique_ptr<SharedMemory> alone(std::size_t size);

  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  // Aligned to 64 bytes, which is also how much less than the size it has.
  std::span<std::uint8_t> bytes() const { return whole_.subspan(kLabelBytes); }
  bool is_shared() const { return is_shared_; }

 private:
  static constexpr std::size_t kLabelBytes = 64;

  SharedMemory(void* start, std::size_t size, bool is_shared);

  static std::unique_ptr<SharedMemory> attach(int segment, std::size_t size);
  static std::unique_ptr<SharedMemory> find(std::uint64_t label, std::size_t size);
  std::uint64_t& label() const;

  std::span<std::uint8_t> whole_;
  bool is_shared_;
};

}  // namespace feedline
