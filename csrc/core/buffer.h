#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace feedline {

using ByteSpan = std::span<const std::uint8_t>;

// Uninitialised, 64-byte aligned memory. Freed blocks are recycled, because faulting in fresh
// pages costs more than resizing an image: take one for any scratch space, as often as needed.
class Buffer {
 public:
  // Vector code may read and write this far past size().
  static constexpr std::size_t kSlack = 64;

  Buffer() = default;
  explicit Buffer(std::size_t size);
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::uint8_t* data() const { return data_; }
  std::size_t size() const { return size_; }
  ByteSpan span() const { return {data_, size_}; }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  std::uint8_t* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

// Gives back to the system the blocks that nobody has asked for in the last few seconds.
void release_idle_buffers();

}  // namespace feedline
