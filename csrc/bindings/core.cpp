#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <random>

#include "bindings/python.h"
#include "core/checksum.h"
#include "core/limits.h"
#include "core/order.h"
#include "core/per_process.h"
#include "core/pool.h"
#include "transform/kernels/tensor.h"

namespace feedline::bindings {
namespace {

struct FreshKeys {
  FreshKeys() {
    std::random_device device;
    next = std::uint64_t{device()} << 32 | device();
  }
  std::atomic<std::uint64_t> next;
};

nb::bytes checksum_bytes(nb::handle key, nb::handle data) {
  constexpr std::size_t kWorthUnlocking = std::size_t{1} << 20;
  Exports exports;
  const ByteSpan key_bytes = exports.hold(key);
  const ByteSpan bytes = exports.hold(data);
  std::optional<Unlocked> released;
  if (key_bytes.size() + bytes.size() > kWorthUnlocking) released.emplace();
  const Checksum sum = keyed_checksum(key_bytes, bytes);
  released.reset();
  return nb::bytes(sum.data(), sizeof sum);
}

nb::object recycled_bytes(std::int64_t count) {
  const auto buffer = std::make_shared<Buffer>(count);
  return to_numpy({{Dtype::kUint8, {count}}, buffer->data(), buffer})[0];
}

// conda's builds of Python have no `os.memfd_create`.
int memory_file() {
  const int descriptor = memfd_create("feedline", MFD_CLOEXEC);
  if (descriptor >= 0) return descriptor;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

PyObject* new_error(nb::module_& module, const char* name) {
  const std::string full_name = nb::cast<std::string>(module.attr("__name__")) + "." + name;
  PyObject* type = PyErr_NewException(full_name.c_str(), nullptr, nullptr);
  module.attr(name) = nb::handle(type);
  return type;
}

void bind_errors(nb::module_& module) {
  nb::enum_<FailureKind>(module, "FailureKind")
      .value("DECODE", FailureKind::kDecode)
      .value("INDEX", FailureKind::kIndex)
      .value("VALUE", FailureKind::kValue)
      .value("MEMORY", FailureKind::kMemory)
      .value("OS", FailureKind::kOs)
      .value("OTHER", FailureKind::kOther);
  static PyObject* const failure = new_error(module, "Failure");
  static PyObject* const missing = new_error(module, "MissingRange");
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Failed& failed) {
      const auto& [kind, number, message] = failed.failure;
      PyErr_SetObject(failure, nb::make_tuple(kind, number, lenient_text(message)).ptr());
    } catch (const MissingRange& range) {
      PyErr_SetObject(missing, nb::make_tuple(range.offset, range.length).ptr());
    }
  });
}

void bind_limits(nb::module_& module) {
  nb::class_<Limits> type(module, "Limits");
  const auto bind = [&](const char* name, std::atomic<std::int64_t> Limits::* limit) {
    type.def_prop_rw(
        name, [=](const Limits& self) { return (self.*limit).load(); },
        [=](Limits& self, std::int64_t value) { self.*limit = value; });
  };
  bind("max_pixels", &Limits::max_pixels);
  bind("max_jpeg_scans", &Limits::max_jpeg_scans);
  bind("max_output_bytes", &Limits::max_output_bytes);
  module.def("limits", &limits, nb::rv_policy::reference);
  module.attr("MAX_SIDE") = kMaxSide;
  module.attr("MAX_FRAMES") = kMaxFrames;
  module.attr("MAX_SAMPLE_RATE") = kMaxSampleRate;
  module.attr("MAX_AUDIO_CHANNELS") = kMaxAudioChannels;
}

nb::any cached_entry(const CacheHandle& self, nb::handle key) {
  const std::string name = file_system_path(key);
  auto entry = unlocked([&](Unlocked&) { return self.cache->get(name); });
  if (!entry) return nb::borrow<nb::any>(nb::none());
  const std::int64_t size = std::ssize(entry->data());
  const auto file = std::make_shared<Buffer>(entry->release());
  const nb::object array =
      to_numpy({{Dtype::kUint8, {size}}, file->data() + DiskCache::kHeaderBytes, file})[0];
  return nb::borrow<nb::any>(array);
}

// As os.fork, without its warning about threads: processes/fork.py handles the inherited locks.
// `barrier` is called after all other Python threads have stopped, and must not release the GIL.
int fork_process(const nb::callable& barrier) {
  PyOS_BeforeFork();
  const nb::object result = nb::steal(PyObject_CallNoArgs(barrier.ptr()));
  if (!result.is_valid()) {
    const nb::python_error error;
    PyOS_AfterFork_Parent();
    throw nb::python_error(error);
  }
  const pid_t pid = fork();
  const int error_number = errno;
  if (pid == 0) {
    PyOS_AfterFork_Child();
  } else {
    PyOS_AfterFork_Parent();
  }
  if (pid < 0) {
    errno = error_number;
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  }
  return pid;
}

void bind_disk_cache(nb::module_& module) {
  using Self = const CacheHandle&;
  nb::class_<CacheHandle>(module, "DiskCache")
      .def("get", cached_entry)
      .def("put",
           [](Self self, nb::handle key, nb::handle data) {
             Exports exports;
             const std::string name = file_system_path(key);
             const ByteSpan bytes = exports.hold(data);
             const Unlocked released;
             self.cache->put(name, bytes);
           })
      .def("write_error", [](Self self) { return self.cache->write_error(); })
      .def("was_full", [](Self self) { return self.cache->was_full(); });
  module.def("disk_cache", [](nb::handle directory, std::int64_t size, bool evicts) {
    return CacheHandle{std::make_shared<DiskCache>(file_system_path(directory), size, evicts)};
  });
}

}  // namespace

void bind_core(nb::module_& module) {
  nb::enum_<Dtype>(module, "Dtype")
      .value("UINT8", Dtype::kUint8)
      .value("FLOAT16", Dtype::kFloat16)
      .value("BFLOAT16", Dtype::kBfloat16)
      .value("FLOAT32", Dtype::kFloat32)
      .value("FLOAT64", Dtype::kFloat64)
      .value("INT64", Dtype::kInt64)
      .value("UINT16", Dtype::kUint16)
      .value("INT8", Dtype::kInt8)
      .value("INT16", Dtype::kInt16)
      .value("INT32", Dtype::kInt32)
      .value("UINT32", Dtype::kUint32)
      .value("UINT64", Dtype::kUint64);
  const nb::class_<RequestHandle> request(module, "Request");
  bind_errors(module);
  bind_limits(module);
  bind_disk_cache(module);
  module.def("resize_pool", [](int threads) { per_process<Pool>().resize(threads); });
  module.def("abandon_threads", abandon_threads);
  module.def("fork_process", fork_process);
  module.def("fresh_key", [] { return per_process<FreshKeys>().next++; });
  module.def("derive_key", derive_key);
  module.def("permute", permute);
  module.def("checksum", checksum_bytes);
  module.def("memory_file", memory_file);
  module.def("recycled_bytes", recycled_bytes);
  module.def("simd_target", simd_target);
}

}  // namespace feedline::bindings
