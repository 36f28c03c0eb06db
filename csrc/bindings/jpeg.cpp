#include "image/jpeg/jpeg.h"

#include "bindings/python.h"
#include "core/per_process.h"
#include "image/jpeg/checkpoints.h"
#include "image/jpeg/structure.h"

namespace feedline::bindings {

void bind_jpeg(nb::module_& module) {
  const auto store = per_process<jpeg::CheckpointStore>;
  module.def("jpeg_version", jpeg::library_version);
  module.def("jpeg_has_sound_structure",
             [](nb::handle file) { return jpeg::has_sound_structure(Exports().hold(file)); });
  module.def("use_own_huffman", jpeg::use_own_huffman);
  module.def("uses_own_huffman", jpeg::uses_own_huffman);
  module.def("reset_checkpoints", [=](std::size_t budget) {
    jpeg::CheckpointStore::share(budget);
    store().clear();
  });
  module.def("checkpoint_usage", [=] { return store().files_and_bytes(); });
  // The budget and the bytes in use, or None if other processes cannot share them.
  module.def("shared_checkpoints", [=]() -> std::optional<std::pair<std::size_t, std::size_t>> {
    const auto table = store().table();
    if (!table || !table->is_shared()) return std::nullopt;
    return std::pair(jpeg::CheckpointStore::budget(), table->used_bytes());
  });
  module.def(
      "export_checkpoints",
      [=](nb::handle cache) {
        const std::string pack = store().export_new(file_system_path(cache));
        return nb::bytes(pack.data(), pack.size());
      },
      nb::arg("cache") = "");
  module.def(
      "import_checkpoints",
      [=](nb::handle pack, nb::handle cache) {
        return store().import(Exports().hold(pack), file_system_path(cache));
      },
      nb::arg("pack"), nb::arg("cache") = "");
}

}  // namespace feedline::bindings
