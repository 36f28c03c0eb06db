#include "core/job.h"

#include <algorithm>

#include "core/error.h"
#include "core/events.h"
#include "core/limits.h"
#include "core/per_process.h"
#include "core/pool.h"

namespace feedline {
namespace {

// The outputs of a field: a shape is known only if every request knows the same one.
std::vector<Output> common_outputs(const std::vector<Job::Sample>& samples) {
  const Request* previous = samples.front().request.get();
  std::vector<Output> common = previous->outputs();
  for (const Job::Sample& sample : samples) {
    if (sample.request.get() == previous) continue;
    previous = sample.request.get();
    const std::vector<Output> outputs = previous->outputs();
    if (outputs.size() != common.size()) {
      throw std::invalid_argument("the requests of one batch must give the same kinds of result");
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].known != common[i].known) common[i].known.reset();
      if (!common[i].padded_axis) common[i].padded_axis = outputs[i].padded_axis;
      if (!common[i].fill) common[i].fill = outputs[i].fill;
      if (outputs[i].channel_axis != common[i].channel_axis) common[i].channel_axis.reset();
    }
  }
  return common;
}

// No std::exception, so that it passes through a request's own handlers.
struct Measured {};

}  // namespace

class Job::RunningTask final : public Task {
 public:
  RunningTask(Job& job, const Slot& slot, const std::function<bool()>* interrupted)
      : job_(job), slot_(slot), interrupted_(interrupted) {}

  std::uint8_t* claim(int index, const ArraySpec& spec) override {
    return job_.columns_[job_.fields_[slot_.field].first_column + index].claim(slot_.row, spec);
  }

  void check_cancelled() override {
    if (interrupted_ != nullptr && since_poll_.seconds() > kSignalPollSeconds) {
      if ((*interrupted_)()) job_.cancelled_ = true;
      since_poll_ = {};
    }
    if (job_.cancelled_.load(std::memory_order_relaxed)) throw Cancelled();
  }

  int threads() const override { return interrupted_ != nullptr ? per_process<Pool>().size() : 1; }

 private:
  Job& job_;
  const Slot& slot_;
  const std::function<bool()>* interrupted_;
  Stopwatch since_poll_;
};

class Job::MeasuringTask final : public Task {
 public:
  MeasuringTask(Job& job, const Slot& slot, Task& running)
      : job_(job), slot_(slot), running_(running), specs_(job.fields_[slot.field].column_count) {}

  std::uint8_t* claim(int index, const ArraySpec& spec) override {
    specs_.at(index) = spec;
    if (std::ranges::all_of(specs_, [](const auto& each) { return each.has_value(); })) {
      int column = job_.fields_[slot_.field].first_column;
      for (const auto& each : specs_)
        job_.columns_[column++].expect(slot_.row, each.value_or(spec));
      throw Measured();
    }
    check_output_size(spec.bytes());
    return scratch_.emplace_back(spec.bytes()).data();
  }

  void check_cancelled() override { running_.check_cancelled(); }

 private:
  Job& job_;
  const Slot& slot_;
  Task& running_;
  std::vector<std::optional<ArraySpec>> specs_;
  std::vector<Buffer> scratch_;
};

void Job::add_field(std::vector<Sample> samples, std::optional<double> pad) {
  if (samples.empty()) throw std::invalid_argument("a batch needs at least one request");
  const std::vector<Output> outputs = common_outputs(samples);
  const auto field = static_cast<int>(fields_.size());
  const auto rows = static_cast<int>(samples.size());
  fields_.push_back({column_count(), static_cast<int>(outputs.size())});
  // The first output is the large one. If its shape is known, copying the rest is the cheaper way.
  const bool measures = stack_ && ((pad && !outputs.front().known) ||
                                   std::ranges::any_of(outputs, &Output::is_worth_measuring));
  for (const Output& output : outputs) {
    auto stacking = stack_ ? Column::Stacking::kLikeFirst : Column::Stacking::kNone;
    if (measures && !output.known && (pad || output.is_worth_measuring))
      stacking = Column::Stacking::kMeasured;
    columns_.emplace_back(output, rows, stacking, pad);
  }
  const Work work = measures ? Work::kMeasure : Work::kDecode;
  for (int row = 0; row < rows; ++row) {
    const State state = samples[row].source ? State::kQueued : State::kWaiting;
    slots_.push_back({std::move(samples[row]), field, row, state, work, {}});
    ++counts_[static_cast<int>(state)];
  }
}

std::vector<int> Job::columns_of(int field) const {
  std::vector<int> result(fields_.at(field).column_count);
  int next = fields_[field].first_column;
  for (int& column : result) column = next++;
  return result;
}

int Job::field_of(int column) const {
  int field = 0;
  while (column >= fields_.at(field).first_column + fields_[field].column_count) ++field;
  return field;
}

void Job::run_here(const std::function<bool()>& interrupted) {
  for (int pass = 0; pass < 2; ++pass) {
    for (int task = 0; task < std::ssize(slots_); ++task) run(task, &interrupted);
  }
}

void Job::submit(std::uint64_t number) {
  std::unique_lock lock(mutex_);
  if (!number_) rank_ = number;
  number_ = number;
  ended_ = false;
  queue_tasks();
  if (count(State::kQueued) == 0) starved_.emplace();
  end_if_finished(lock);
}

bool Job::is_paused() {
  const std::lock_guard lock(mutex_);
  return ended_ && !cancelled_ && count(State::kMeasured) > 0;
}

void Job::queue_tasks() {
  for (int task = 0; task < std::ssize(slots_); ++task) {
    if (slots_[task].state == State::kMeasured) move(slots_[task], State::kQueued);
    if (slots_[task].state == State::kQueued && number_) enqueue(task);
  }
}

void Job::enqueue(int task) {
  per_process<Pool>().add(rank_, [weak = weak_from_this(), task] {
    if (const auto job = weak.lock()) job->run(task, nullptr);
  });
}

void Job::provide(int task, Source source) {
  const std::lock_guard lock(mutex_);
  Slot& slot = slots_.at(task);
  if (slot.state != State::kWaiting || cancelled_) return;
  slot.sample.source = std::move(source);
  move(slot, State::kQueued);
  enqueue(task);
}

void Job::abandon(int task) {
  std::unique_lock lock(mutex_);
  Slot& slot = slots_.at(task);
  if (slot.state != State::kWaiting) return;
  slot.failure = Failure{FailureKind::kOther, 0, "its bytes could not be fetched"};
  move(slot, State::kDone);
  end_if_finished(lock);
}

void Job::cancel() {
  std::unique_lock lock(mutex_);
  cancelled_ = true;
  end_if_finished(lock);
}

void Job::wait_until_idle() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [&] { return count(State::kRunning) == 0; });
}

void Job::run(int task, const std::function<bool()>* interrupted) {
  Slot& slot = slots_[task];
  std::unique_lock lock(mutex_);
  if (cancelled_ || slot.state != State::kQueued || !slot.sample.source) return;
  move(slot, State::kRunning);
  const Source& source = *slot.sample.source;
  lock.unlock();

  const Stopwatch watch;
  const double read_before = thread_read_seconds();
  std::optional<Event> missing;
  State next = State::kDone;
  Failure::begin_attempt();
  try {
    const bool is_first_pass = slot.work == Work::kMeasure;
    slot.work = perform(slot, source, interrupted);
    if (is_first_pass) next = State::kMeasured;
  } catch (const MissingRange& range) {
    missing = Event{number_.value_or(0), task, range.offset, range.length};
    next = State::kWaiting;
  } catch (const std::exception&) {
    slot.failure = Failure::current();
  }
  const double read = thread_read_seconds() - read_before;

  lock.lock();
  seconds_.read += read;
  seconds_.decode += watch.seconds() - read;
  move(slot, next);
  if (missing && !cancelled_) per_process<EventQueue>().post(*missing);
  end_if_finished(lock);
}

// Returns what a second pass has to do.
Job::Work Job::perform(const Slot& slot, const Source& source,
                       const std::function<bool()>* interrupted) {
  if (slot.work != Work::kPlace) {
    RunningTask running(*this, slot, interrupted);
    const auto reader = source.open();
    if (slot.work == Work::kMeasure) {
      try {
        MeasuringTask measuring(*this, slot, running);
        Random same_draws(slot.sample.key);
        slot.sample.request->measure(*reader, same_draws, measuring);
      } catch (const Measured&) {
        return Work::kDecode;
      }
    }
    Random random(slot.sample.key);
    slot.sample.request->run(*reader, random, running);
  }
  const auto [first, count] = fields_[slot.field];
  for (int column = first; column < first + count; ++column) columns_[column].place(slot.row);
  return Work::kPlace;
}

void Job::move(Slot& slot, State to) {
  --counts_[static_cast<int>(slot.state)];
  ++counts_[static_cast<int>(to)];
  slot.state = to;
  if (count(State::kRunning) == 0) idle_.notify_all();
  if (starved_) seconds_.fetch += starved_->seconds();
  starved_.reset();
  if (count(State::kWaiting) > 0 && count(State::kQueued) + count(State::kRunning) == 0) {
    starved_.emplace();
  }
}

void Job::end_if_finished(std::unique_lock<std::mutex>& lock) {
  const int measured = count(State::kMeasured);
  const bool finished = cancelled_ ? count(State::kRunning) == 0
                                   : count(State::kDone) + measured == std::ssize(slots_);
  if (ended_ || !finished) return;
  if (measured > 0 && !cancelled_) {
    for (Column& column : columns_) column.plan();
    if (!pauses_ || !number_) return queue_tasks();
  }
  ended_ = true;
  const auto number = number_;
  lock.unlock();
  if (measured == 0 && !cancelled_) gather();
  if (number) per_process<EventQueue>().post({*number});
}

void Job::gather() {
  std::vector<bool> whole(fields_.size(), true);
  for (const Slot& slot : slots_) {
    if (slot.failure) whole[slot.field] = false;
  }
  for (int index = 0; index < column_count(); ++index) {
    try {
      if (whole[field_of(index)]) columns_[index].gather();
    } catch (const std::bad_alloc&) {
      // The rows stay apart, and Python meets the same lack of memory when it stacks them.
    }
  }
}

std::pair<int, int> Job::unfinished() {
  const std::lock_guard lock(mutex_);
  std::size_t task = 0;
  while (task + 1 < slots_.size() && slots_[task].state >= State::kMeasured) ++task;
  return {slots_.at(task).field, slots_[task].row};
}

std::vector<Job::Fault> Job::faults() const {
  std::vector<Fault> result;
  for (int task = 0; task < std::ssize(slots_); ++task) {
    const Slot& slot = slots_[task];
    if (slot.failure) result.push_back({task, slot.field, slot.row, *slot.failure});
  }
  return result;
}

}  // namespace feedline
