#include "core/work_group.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>

#include "core/error.h"
#include "core/per_process.h"
#include "core/pool.h"

namespace feedline {

// It is also the task that the pool's threads work under.
class WorkGroup::State final : public IdleTask {
 public:
  void check_cancelled() override {
    if (stopped.load(std::memory_order_relaxed)) throw Cancelled();
  }

  bool run_one(Task& task) {
    std::unique_lock lock(mutex);
    if (waiting.empty() || stopped) return false;
    Work work = std::move(waiting.front());
    waiting.pop_front();
    ++running;
    lock.unlock();
    std::exception_ptr thrown;
    try {
      work(task);
    } catch (...) {
      thrown = std::current_exception();
    }
    work = nullptr;
    lock.lock();
    if (thrown && !stopped.exchange(true)) failure = std::move(thrown);
    --running;
    changed.notify_all();
    return true;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Work> waiting;
  int running = 0;
  std::atomic<bool> stopped{false};
  std::exception_ptr failure;
};

WorkGroup::WorkGroup(Task& owner, int threads)
    : owner_(owner), threads_(threads), state_(threads > 1 ? std::make_shared<State>() : nullptr) {}

WorkGroup::~WorkGroup() {
  if (!state_) return;
  std::unique_lock lock(state_->mutex);
  state_->stopped = true;
  state_->changed.wait(lock, [&] { return state_->running == 0; });
  state_->waiting.clear();
}

void WorkGroup::add(Task& caller, Work work) {
  if (state_) {
    std::unique_lock lock(state_->mutex);
    if (state_->failure) std::rethrow_exception(state_->failure);
    if (std::ssize(state_->waiting) < threads_ - 1) {
      state_->waiting.push_back(std::move(work));
      state_->changed.notify_all();
      lock.unlock();
      per_process<Pool>().add(0, [state = state_] { state->run_one(*state); });
      return;
    }
  }
  work(caller);
}

void WorkGroup::wait() {
  while (state_) {
    while (state_->run_one(owner_)) owner_.check_cancelled();
    owner_.check_cancelled();
    std::unique_lock lock(state_->mutex);
    if (state_->failure) std::rethrow_exception(state_->failure);
    if (!state_->waiting.empty()) continue;
    if (state_->running == 0) return;
    state_->changed.wait_for(lock, std::chrono::duration<double>(kSignalPollSeconds));
  }
}

}  // namespace feedline
