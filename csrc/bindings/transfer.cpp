// pycurl takes the GIL for each header and each piece of a body, about 19 times a request. This
// drives the libcurl that it loaded, and takes the GIL once or twice.

#include "core/transfer.h"

#include <nanobind/stl/variant.h>

#include <algorithm>

#include "bindings/python.h"

namespace feedline::bindings {
namespace {

nb::bytes joined(const Transfer::Received& received, std::size_t most) {
  std::size_t left = std::min(most, received.size);
  auto [bytes, into] = new_bytes(left);
  std::optional<Unlocked> released;
  if (left >= 1 << 20) released.emplace();
  for (const std::string& chunk : received.chunks) {
    const std::size_t count = std::min(left, chunk.size());
    into = std::copy_n(chunk.data(), count, into);
    left -= count;
  }
  released.reset();
  return bytes;
}

int wait_for(Transfer& transfer, std::size_t size, double seconds) {
  if (!transfer.is_running() || transfer.body.size >= size) return 0;
  try {
    Unlocked released;
    return transfer.wait(size, std::chrono::duration<double>(seconds),
                         [&] { return released.interrupted(); });
  } catch (const Cancelled&) {
    throw nb::python_error();
  }
}

}  // namespace

void bind_transfer(nb::module_& module) {
  nb::class_<Transfer>(module, "Transfer")
      .def("__init__",
           [](Transfer* self, nb::handle library) {
             try {
               new (self) Transfer(file_system_path(library));
             } catch (const OsError& error) {
               raise(error);
             }
           })
      .def("clear_options", &Transfer::clear_options)
      .def("set", &Transfer::set, nb::arg("option"), nb::arg("value").none())
      .def("start", &Transfer::start)
      .def("wait", wait_for)
      .def("stop", &Transfer::stop)
      .def("os_error", &Transfer::os_error)
      .def("head", [](const Transfer& self) { return joined(self.head, self.head.size); })
      .def("peek", [](const Transfer& self, std::size_t size) { return joined(self.body, size); })
      .def("take", [](Transfer& self) {
        const Transfer::Received taken = std::exchange(self.body, {});
        return joined(taken, taken.size);
      });
}

}  // namespace feedline::bindings
