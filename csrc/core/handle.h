#pragma once

#include <memory>
#include <new>
#include <type_traits>

namespace feedline {

template <auto kRelease>
struct Release {
  template <typename T>
  void operator()(T* object) const {
    // FFmpeg's functions take the pointer's address.
    if constexpr (std::is_invocable_v<decltype(kRelease), T*>) {
      kRelease(object);
    } else {
      kRelease(&object);
    }
  }
};

// Owns an object of a C library.
template <typename T, auto kRelease>
using Handle = std::unique_ptr<T, Release<kRelease>>;

template <typename T>
T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

}  // namespace feedline
