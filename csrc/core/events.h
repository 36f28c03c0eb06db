#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

namespace feedline {

// A job has ended, or one of its tasks lacks a range of a remote source.
struct Event {
  static constexpr int kEnded = -1;

  std::uint64_t job = 0;
  int task = kEnded;
  std::int64_t offset = 0;
  std::int64_t length = 0;
};

// How workers, which never touch Python, reach the one thread that completes futures.
class EventQueue {
 public:
  void post(Event event) {
    const std::lock_guard lock(mutex_);
    events_.push_back(event);
    posted_.notify_one();
  }

  std::vector<Event> wait() {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [&] { return !events_.empty(); });
    return std::exchange(events_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<Event> events_;
};

}  // namespace feedline
