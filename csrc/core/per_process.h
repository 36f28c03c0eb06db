#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

namespace feedline {

// This process's one T, made on first use. It is never destroyed, because a daemon thread may use
// it during exit. A forked child abandons the parent's, whose locks may be held, and makes its own.
template <typename T>
T& per_process() {
  static std::atomic<T*> current{nullptr};
  T* instance = current.load(std::memory_order_acquire);
  if (instance != nullptr) return *instance;

  static std::atomic<bool> watching_forks{false};
  if (!watching_forks.exchange(true)) pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
  auto made = std::make_unique<T>();
  if (current.compare_exchange_strong(instance, made.get())) return *made.release();
  return *instance;
}

}  // namespace feedline
