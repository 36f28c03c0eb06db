#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/column.h"
#include "core/failure.h"
#include "core/request.h"
#include "core/stopwatch.h"

namespace feedline {

// The requests of one batch. A field is a list of requests whose outputs are stacked together.
// Build it on one thread, then call run_here() or submit(); read it once it has ended.
//
// A padded field takes two passes. The first measures every row, which gives the batch its shape,
// and the second decodes into that.
class Job : public std::enable_shared_from_this<Job> {
 public:
  struct Sample {
    std::shared_ptr<const Request> request;
    std::optional<Source> source;  // empty until provide() for a remote one
    std::uint64_t key = 0;         // of its random draws
  };
  struct Fault {
    int task;
    int field;
    int row;
    Failure failure;
  };
  struct Seconds {
    double read = 0;
    double decode = 0;
    double fetch = 0;  // with nothing to run but tasks that wait for their bytes
  };

  explicit Job(bool stack) : stack_(stack) {}

  // Tasks are numbered through the fields in order. With `pad`, the rows may differ in shape.
  void add_field(std::vector<Sample> samples, std::optional<double> pad = std::nullopt);
  int column_count() const { return static_cast<int>(columns_.size()); }
  Column& column(int index) { return columns_.at(index); }
  std::vector<int> columns_of(int field) const;
  int field_of(int column) const;

  // `interrupted` is polled a few times a second, and cancels the job by returning true.
  void run_here(const std::function<bool()>& interrupted);
  // Queues the tasks behind those of all earlier jobs. Events tell of the job by this number.
  void submit(std::uint64_t number);
  // Makes a submitted job end between its passes too, so that the caller can lend memory to the
  // measured columns. Submitted again, it goes on from its first place in the queue.
  void pause_when_measured() { pauses_ = true; }
  bool is_paused();
  void provide(int task, Source source);
  void abandon(int task);
  void cancel();
  // After cancel(): waits until no task uses the sources or the outputs.
  void wait_until_idle();

  // The field and row of the first task that has not ended, or of the last if all have.
  std::pair<int, int> unfinished();
  std::vector<Fault> faults() const;
  Seconds seconds() const { return seconds_; }

 private:
  enum class State : std::uint8_t { kWaiting, kQueued, kRunning, kMeasured, kDone };
  enum class Work : std::uint8_t { kMeasure, kDecode, kPlace };
  struct Slot {
    Sample sample;
    int field;
    int row;
    State state;
    Work work;
    std::optional<Failure> failure;
  };
  struct Field {
    int first_column;
    int column_count;
  };
  class RunningTask;
  class MeasuringTask;

  void enqueue(int task);
  void run(int task, const std::function<bool()>* interrupted);
  Work perform(const Slot& slot, const Source& source, const std::function<bool()>* interrupted);
  void queue_tasks();
  void move(Slot& slot, State to);
  void end_if_finished(std::unique_lock<std::mutex>& lock);
  void gather();
  int count(State state) const { return counts_[static_cast<int>(state)]; }

  bool stack_;
  bool pauses_ = false;
  std::vector<Slot> slots_;
  std::vector<Field> fields_;
  std::deque<Column> columns_;
  std::optional<std::uint64_t> number_;
  std::uint64_t rank_ = 0;  // in the pool's queue

  std::mutex mutex_;
  std::condition_variable idle_;
  std::array<int, 5> counts_{};
  std::atomic<bool> cancelled_{false};
  bool ended_ = false;
  std::optional<Stopwatch> starved_;
  Seconds seconds_;
};

}  // namespace feedline
