#include "core/job.h"

#include <unistd.h>

#include "bindings/python.h"
#include "core/events.h"
#include "core/per_process.h"

namespace feedline::bindings {
namespace {

using namespace nb::literals;
using Shape = std::vector<std::int64_t>;

// A job with the Python buffers that it reads and writes.
class PythonJob {
 public:
  explicit PythonJob(bool stack) : job_(std::make_shared<Job>(stack)) {}
  PythonJob(const PythonJob&) = delete;
  PythonJob& operator=(const PythonJob&) = delete;

  ~PythonJob() {
    if (process_ != getpid()) return;  // its workers did not come through the fork
    job_->cancel();
    if (!exports_.empty()) job_->wait_until_idle();
  }

  Job* operator->() const { return job_.get(); }

  void add_field(const nb::list& requests, const nb::list& sources,
                 const std::vector<std::uint64_t>& keys, std::optional<double> pad) {
    std::vector<Job::Sample> samples(keys.size());
    for (std::size_t row = 0; row < keys.size(); ++row) {
      // A copy of the native pointer, so that a worker never drops a Python reference.
      samples[row].request = nb::cast<const RequestHandle&>(requests[row]).request;
      if (const nb::object source = sources[row]; !source.is_none()) {
        samples[row].source = exports_.source(source);
      }
      samples[row].key = keys[row];
    }
    job_->add_field(std::move(samples), pad);
  }

  void write_into(int index, nb::handle memory, const Shape& shape, Dtype dtype) {
    const auto bytes = exports_.hold(memory, PyBUF_WRITABLE);
    Column& column = job_->column(index);
    if (shape.empty() || shape[0] != column.row_count() ||
        ArraySpec{dtype, shape}.bytes() != bytes.size()) {
      throw std::invalid_argument("the array does not have one row for each request");
    }
    column.borrow(bytes.data(), {dtype, {shape.begin() + 1, shape.end()}});
  }

  void provide(int task, nb::handle source) { job_->provide(task, exports_.source(source)); }

  void release_sources() { exports_.release(); }

 private:
  std::shared_ptr<Job> job_;
  Exports exports_;
  pid_t process_ = getpid();
};

void run_here(PythonJob& job) {
  {
    Unlocked released;
    job->run_here([&] { return released.interrupted(); });
  }
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
}

void cancel(PythonJob& job, bool wait) {
  job->cancel();
  if (!wait) return;
  const Unlocked released;
  job->wait_until_idle();
}

auto known_columns(PythonJob& job) {
  std::vector<std::optional<std::pair<Shape, Dtype>>> result(job->column_count());
  for (int index = 0; index < job->column_count(); ++index) {
    const Column& column = job->column(index);
    if (const auto& known = column.settled()) {
      result[index] = {known->stacked(column.row_count()).shape, known->dtype};
    }
  }
  return result;
}

auto failures(PythonJob& job) {
  std::vector<std::tuple<int, int, int, FailureKind, int, nb::str>> result;
  for (const auto& [task, field, row, failure] : job->faults()) {
    result.emplace_back(task, field, row, failure.kind, failure.number,
                        lenient_text(failure.message));
  }
  return result;
}

std::optional<std::tuple<int, int, Shape, Dtype>> misfit(PythonJob& job, int index) {
  const auto row = job->column(index).misfit();
  const auto array = row ? job->column(index).row(*row) : std::nullopt;
  if (!row || !array) return std::nullopt;
  return {{job->field_of(index), *row, array->spec.shape, array->spec.dtype}};
}

Shape row_shape(PythonJob& job, int index, int row) {
  return job->column(index).row_spec(row).value_or(ArraySpec{}).shape;
}

std::vector<Shape> row_shapes(PythonJob& job, int index) {
  std::vector<Shape> result(job->column(index).row_count());
  for (int row = 0; row < std::ssize(result); ++row) result[row] = row_shape(job, index, row);
  return result;
}

auto padding(PythonJob& job, int index) {
  const Output& output = job->column(index).output();
  return std::tuple(output.padded_axis, output.fill, output.channel_axis);
}

nb::any optional_array(const std::optional<SharedArray>& array) {
  return nb::borrow<nb::any>(array ? to_numpy(*array) : nb::none());
}

auto next_events() {
  const Unlocked released;
  std::vector<std::tuple<std::uint64_t, int, std::int64_t, std::int64_t>> result;
  for (const Event& event : per_process<EventQueue>().wait()) {
    result.emplace_back(event.job, event.task, event.offset, event.length);
  }
  return result;
}

}  // namespace

void bind_job(nb::module_& module) {
  using Self = PythonJob&;
  nb::class_<PythonJob>(module, "Job")
      .def(nb::init<bool>())
      .def("add_field", &PythonJob::add_field, "requests"_a, "sources"_a, "keys"_a,
           "pad"_a = nb::none())
      .def("known_columns", known_columns)
      .def("write_into", &PythonJob::write_into)
      .def("run_here", run_here)
      .def("submit", [](Self job, std::uint64_t number) { job->submit(number); })
      .def("pause_when_measured", [](Self job) { job->pause_when_measured(); })
      .def("is_paused", [](Self job) { return job->is_paused(); })
      .def("provide", &PythonJob::provide, nb::lock_self())
      .def("abandon", [](Self job, int task) { job->abandon(task); })
      .def("cancel", cancel, "wait"_a)
      .def("release_sources", &PythonJob::release_sources, nb::lock_self())
      .def("seconds",
           [](Self job) {
             const auto [read, decode, fetch] = job->seconds();
             return std::tuple(read, decode, fetch);
           })
      .def("unfinished", [](Self job) { return job->unfinished(); })
      .def("failures", failures)
      .def("columns", [](Self job, int field) { return job->columns_of(field); })
      .def("column",
           [](Self job, int index) { return optional_array(job->column(index).stacked()); })
      .def("row",
           [](Self job, int index, int row) { return optional_array(job->column(index).row(row)); })
      .def("is_measured", [](Self job, int index) { return job->column(index).is_measured(); })
      .def("is_stacked", [](Self job, int index) { return job->column(index).is_stacked(); })
      .def("row_shape", row_shape)
      .def("row_shapes", row_shapes)
      .def("padding", padding)
      .def("misfit", misfit);
  module.def("next_events", next_events);
  module.attr("ENDED") = Event::kEnded;
}

}  // namespace feedline::bindings
