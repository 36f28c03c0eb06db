#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

namespace feedline {

// The process's decode threads; get it with per_process<Pool>(). Threads start with the first
// work and are never joined, so neither exit nor a forked child waits for them.
class Pool {
 public:
  // Work must not throw. The lowest rank runs first, and equal ranks run in order.
  void add(std::uint64_t rank, std::function<void()> work);
  // Surplus threads leave when they finish what they are doing.
  void resize(int threads);
  int size();

 private:
  void start_threads();
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<std::uint64_t, std::function<void()>> queue_;
  int wanted_ = 1;
  int running_ = 0;
  bool has_caretaker_ = false;
};

}  // namespace feedline
