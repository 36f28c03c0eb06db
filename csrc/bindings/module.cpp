#include "bindings/python.h"

NB_MODULE(_native, module) {
  using namespace feedline::bindings;
  // Daemon threads keep objects alive at exit, by design.
  nb::set_leak_warnings(false);
  bind_core(module);
  bind_files(module);
  bind_transfer(module);
  bind_thrift(module);
  bind_job(module);
  bind_transforms(module);
  bind_jpeg(module);
  bind_image(module);
  bind_av(module);
}
