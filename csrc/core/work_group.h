#pragma once

#include <functional>
#include <memory>

#include "core/request.h"

namespace feedline {

// Lets the pool's idle threads help with one task. Nothing waits for the pool: work that no thread
// has taken is done by whoever adds more, or by wait().
class WorkGroup {
 public:
  using Work = std::function<void(Task&)>;

  // With one thread, work runs as it is added.
  WorkGroup(Task& owner, int threads);
  WorkGroup(const WorkGroup&) = delete;
  WorkGroup& operator=(const WorkGroup&) = delete;
  // Stops the work, and waits until none runs.
  ~WorkGroup();

  // `caller` is the owner, or the task that other work of this group was given.
  void add(Task& caller, Work work);
  // Throws the first exception of any work.
  void wait();

 private:
  class State;

  Task& owner_;
  int threads_;
  std::shared_ptr<State> state_;
};

}  // namespace feedline
