#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <string>

#include "core/column.h"
#include "core/disk_cache.h"
#include "core/error.h"
#include "core/failure.h"
#include "core/source.h"
#include "transform/chain.h"

namespace feedline::bindings {

namespace nb = nanobind;

// Releases the GIL while it lives.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

  // Runs Python's signal handlers, and says whether one raised. The error stays set.
  bool interrupted();
  // Copies the bytes that `read(offset, into.size())` returns. If it raises, the error stays set
  // and the count is negative.
  std::int64_t read_bytes(nb::handle read, std::int64_t offset, std::span<std::uint8_t> into);

 private:
  void lock() const;
  [[noreturn]] static void sleep_for_ever();

  PyThreadState* thread_;
  Unlocked* outer_;
};

// Keeps Python's buffers in place while native code uses them. Needs the GIL.
class Exports {
 public:
  Exports() = default;
  Exports(const Exports&) = delete;
  Exports& operator=(const Exports&) = delete;
  ~Exports() { release(); }

  std::span<std::uint8_t> hold(nb::handle object, int flags = PyBUF_SIMPLE);
  // From a path, a bytes-like object, a list of sources, or (size, contents, name). The contents
  // are [(offset, bytes-like), ...], or a function of (offset, count) that only the caller's thread
  // may use, and whose errors stay set. The name is bytes that no other contents have, or None.
  Source source(nb::handle object);
  bool empty() const { return views_.empty(); }
  void release();

 private:
  std::deque<Py_buffer> views_;
  std::vector<nb::object> functions_;
};

// Lets the process exit with its own status while daemon threads are inside another library.
void abandon_threads();

// Bytes that are still to be filled, and where.
std::pair<nb::bytes, std::uint8_t*> new_bytes(std::int64_t count);
[[noreturn]] void raise(const OsError& error, nb::handle path = {});

std::string file_system_path(nb::handle text);
// Messages can quote a file's bytes, which need not be UTF-8.
nb::str lenient_text(const std::string& text);
// (array, Dtype). NumPy has no bfloat16, so that comes as uint16.
nb::object to_numpy(const SharedArray& array);

// What Python holds of native objects that workers share. Were Python to own them, a worker could
// drop the last reference and need the GIL.
struct RequestHandle {
  std::shared_ptr<const Request> request;
};
struct CacheHandle {
  std::shared_ptr<DiskCache> cache;
};
struct OperationHandle {
  OperationPtr operation;
};
using ChainArgument = std::vector<OperationHandle>;

std::vector<OperationPtr> operations_of(const ChainArgument& handles);
std::vector<Chain> chains_of(const std::vector<ChainArgument>& chains);

// Reaches Python as `_native.Failure`.
struct Failed {
  Failure failure;
};

// Runs `work` without the GIL. Python adds the source's name to its errors.
template <typename Work>
auto unlocked(const Work& work) {
  Unlocked released;
  Failure::begin_attempt();
  try {
    return work(released);
  } catch (const MissingRange&) {
    throw;
  } catch (const std::exception&) {
    throw Failed{Failure::current()};
  }
}

void bind_core(nb::module_& module);
void bind_files(nb::module_& module);
void bind_transfer(nb::module_& module);
void bind_thrift(nb::module_& module);
void bind_job(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_jpeg(nb::module_& module);
void bind_image(nb::module_& module);
void bind_av(nb::module_& module);

}  // namespace feedline::bindings
