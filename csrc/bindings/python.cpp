#include "bindings/python.h"

#include <dlfcn.h>
#include <nanobind/ndarray.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>

namespace feedline::bindings {
namespace {

nb::dlpack::dtype numpy_type(Dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_float(dtype) ? Code::Float : Code::Int;
  if (is_unsigned(dtype) || dtype == Dtype::kBfloat16) code = Code::UInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(item_size(dtype) * 8), 1};
}

// Signal handlers and file objects run Python inside a native call, so these can nest.
thread_local Unlocked* innermost = nullptr;

class PythonReader final : public Reader {
 public:
  PythonReader(nb::handle read, std::int64_t size, std::optional<Checksum> identity)
      : read_(read), size_(size), identity_(identity) {}

  std::int64_t size() const override { return size_; }
  std::optional<Checksum> identity() override { return identity_; }
  bool allows_threads() const override { return false; }

  std::size_t read_at(std::int64_t offset, std::span<std::uint8_t> into) override {
    if (innermost == nullptr) throw std::logic_error("a file object cannot be read on the pool");
    const std::int64_t count = innermost->read_bytes(read_, offset, into);
    if (count < 0) throw Cancelled();
    return count;
  }

 private:
  nb::handle read_;
  std::int64_t size_;
  std::optional<Checksum> identity_;
};

}  // namespace

Unlocked::Unlocked() : thread_(PyEval_SaveThread()), outer_(std::exchange(innermost, this)) {}

Unlocked::~Unlocked() {
  innermost = outer_;
  lock();
}

void Unlocked::lock() const {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    sleep_for_ever();
  }
}

// Python is exiting and wants this daemon thread gone. Unwinding it would abort the process.
void Unlocked::sleep_for_ever() {
  while (true) pause();
}

void abandon_threads() {
  // Python unwinds a thread that wants the GIL during finalisation. From a noexcept function, such
  // as the destructor with which torch takes the GIL back, that ends in std::terminate.
  static const pthread_t exiting = pthread_self();
  static const std::terminate_handler previous = std::get_terminate();
  const std::terminate_handler hold = [] {
    while (pthread_equal(pthread_self(), exiting) == 0) pause();
    previous();
  };
  std::set_terminate(hold);
  // The wheel has a C++ library of its own, and torch uses the system's.
  if (void* shared = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD)) {
    if (void* set_terminate = dlsym(shared, "_ZSt13set_terminatePFvvE"))
      reinterpret_cast<decltype(&std::set_terminate)>(set_terminate)(hold);
  }
  // This runs before the destructors of the libraries that those threads still use.
  on_exit(
      [](int status, void*) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

std::int64_t Unlocked::read_bytes(nb::handle read, std::int64_t offset,
                                  std::span<std::uint8_t> into) {
  lock();
  Py_ssize_t count = -1;
  try {
    // Raw references: no destructor may touch Python if the thread is unwound in the call.
    PyObject* result =
        PyObject_CallFunction(read.ptr(), "Ln", static_cast<long long>(offset), std::ssize(into));
    char* data = nullptr;
    if (result != nullptr && PyBytes_AsStringAndSize(result, &data, &count) == 0) {
      count = std::min(count, std::ssize(into));
      std::copy_n(data, count, into.data());
    }
    Py_XDECREF(result);
  } catch (...) {
    sleep_for_ever();
  }
  thread_ = PyEval_SaveThread();
  return count;
}

bool Unlocked::interrupted() {
  // Only the main thread runs handlers. glibc 2.28 has no gettid().
  if (syscall(SYS_gettid) != getpid()) return false;
  lock();
  const bool raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  thread_ = PyEval_SaveThread();
  return raised;
}

std::span<std::uint8_t> Exports::hold(nb::handle object, int flags) {
  Py_buffer& view = views_.emplace_back();
  if (PyObject_GetBuffer(object.ptr(), &view, flags) != 0) {
    views_.pop_back();
    throw nb::python_error();
  }
  return {static_cast<std::uint8_t*>(view.buf), static_cast<std::size_t>(view.len)};
}

Source Exports::source(nb::handle object) {
  if (nb::isinstance<nb::str>(object)) return Source::file(file_system_path(object));
  if (nb::isinstance<nb::list>(object)) {
    std::vector<Source> parts;
    for (const nb::handle part : object) parts.push_back(source(part));
    return Source::list(std::move(parts));
  }
  if (!nb::isinstance<nb::tuple>(object)) return Source::memory(hold(object));
  const auto size = nb::cast<std::int64_t>(object[0]);
  const nb::object listed = object[1];
  std::optional<Checksum> identity;
  if (const nb::object name = object[2]; !name.is_none()) identity = checksum(hold(name));
  if (PyCallable_Check(listed.ptr()) != 0) {
    functions_.push_back(listed);
    return Source([=, read = nb::handle(listed)] {
      return std::make_unique<PythonReader>(read, size, identity);
    });
  }
  std::vector<Source::Piece> pieces;
  for (const nb::handle piece : listed) {
    pieces.push_back({nb::cast<std::int64_t>(piece[0]), hold(nb::object(piece[1]))});
  }
  return Source::pieces(size, std::move(pieces), identity);
}

void Exports::release() {
  functions_.clear();
  std::deque<Py_buffer> views;
  views.swap(views_);
  for (Py_buffer& view : views) PyBuffer_Release(&view);
}

std::pair<nb::bytes, std::uint8_t*> new_bytes(std::int64_t count) {
  PyObject* bytes = PyBytes_FromStringAndSize(nullptr, count);
  if (bytes == nullptr) throw nb::python_error();
  return {nb::steal<nb::bytes>(bytes), reinterpret_cast<std::uint8_t*>(PyBytes_AsString(bytes))};
}

void raise(const OsError& error, nb::handle path) {
  errno = error.code().value();
  PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path.ptr());
  throw nb::python_error();
}

std::string file_system_path(nb::handle text) {
  const auto encoded = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(text.ptr()));
  if (!encoded.is_valid()) throw nb::python_error();
  return {encoded.c_str(), encoded.size()};
}

nb::str lenient_text(const std::string& text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::object to_numpy(const SharedArray& array) {
  using Owner = std::shared_ptr<Buffer>;
  const nb::capsule owner(new Owner(array.owner),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  const std::vector<std::size_t> shape(array.spec.shape.begin(), array.spec.shape.end());
  nb::ndarray<nb::numpy> view(array.data, shape.size(), shape.data(), owner, nullptr,
                              numpy_type(array.spec.dtype));
  return nb::make_tuple(view, array.spec.dtype);
}

}  // namespace feedline::bindings
