#include "core/pool.h"

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>

#include "core/buffer.h"
#include "core/stopwatch.h"

namespace feedline {
namespace {

constexpr auto kTidyInterval = std::chrono::seconds(1);

// A thread started meanwhile inherits the mask, so signals go to threads that can act on them.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPROF}) {
      sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

void Pool::add(std::uint64_t rank, std::function<void()> work) {
  {
    const std::lock_guard lock(mutex_);
    if (running_ < wanted_) start_threads();
    queue_.emplace(rank, std::move(work));
  }
  changed_.notify_one();
}

void Pool::resize(int threads) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(wanted_, threads) == threads) return;
  if (running_ > 0) start_threads();
  changed_.notify_all();
}

int Pool::size() {
  const std::lock_guard lock(mutex_);
  return wanted_;
}

void Pool::start_threads() {
  const SignalsBlocked blocked;
  try {
    for (; running_ < wanted_; ++running_) std::thread([this] { serve(); }).detach();
  } catch (const std::system_error&) {
    if (running_ == 0) throw;
    wanted_ = running_;  // the system allows no more
  }
}

void Pool::serve() {
  pthread_setname_np(pthread_self(), "feedline-decode");
  release_idle_buffers();
  Stopwatch since_tidy;
  bool is_caretaker = false;  // one thread wakes now and then to give idle memory back
  std::unique_lock lock(mutex_);
  while (running_ <= wanted_) {
    if (!has_caretaker_) is_caretaker = has_caretaker_ = true;
    if (is_caretaker && since_tidy.seconds() >= kTidyInterval.count()) {
      since_tidy = {};
      lock.unlock();
      release_idle_buffers();
      lock.lock();
    } else if (!queue_.empty()) {
      auto work = queue_.extract(queue_.begin());
      lock.unlock();
      work.mapped()();
      work = {};
      lock.lock();
    } else if (is_caretaker) {
      changed_.wait_for(lock, kTidyInterval);
    } else {
      changed_.wait(lock);
    }
  }
  --running_;
  if (is_caretaker) has_caretaker_ = false;
  changed_.notify_all();
}

}  // namespace feedline
