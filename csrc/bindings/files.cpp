// Small reads for sources. Letting go of the GIL can cost 5 ms beside a busy trainer, so these keep
// it while they have nothing to wait for.

#include <linux/magic.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "bindings/python.h"
#include "core/descriptor.h"
#include "core/snappy.h"

namespace feedline::bindings {
namespace {

constexpr std::int64_t kWorthUnlocking = 1 << 19;

// Whether the file has this size and time, and no other has taken its name.
bool is_unchanged(int descriptor, const char* path, std::int64_t size, std::int64_t modified) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && status.st_size == size &&
         status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec == modified &&
         (status.st_nlink > 0 || access(path, F_OK) != 0);
}

class OpenFile {
 public:
  // With a negative size, changes are not looked for.
  OpenFile(std::string path, std::int64_t size, std::int64_t modified)
      : path_(std::move(path)), file_(path_), size_(size), modified_(modified) {
    struct statfs system{};
    is_local_ = fstatfs(file_.number(), &system) == 0 &&
                (system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
  }

  // Returns nothing if the file has changed.
  std::optional<nb::bytes> read(std::int64_t offset, std::int64_t count) const {
    const auto [bytes, into] = new_bytes(count);
    std::int64_t done = 0;
    if (count > 0 && count < kWorthUnlocking) {
      const iovec span{into, static_cast<std::size_t>(count)};
      done = preadv2(file_.number(), &span, 1, offset, RWF_NOWAIT);
      // These file systems cannot always say whether they would wait.
      if (done < 0 && errno != EAGAIN && is_local_) done = preadv(file_.number(), &span, 1, offset);
      done = std::max<std::int64_t>(done, 0);
    }
    if (done < count) {
      const Unlocked released;
      while (done < count) {
        const ssize_t more = pread(file_.number(), into + done, count - done, offset + done);
        if (more == 0) break;
        if (more < 0 && errno != EINTR) throw OsError(errno);
        done += std::max<ssize_t>(more, 0);
      }
    }
    if (done < count) return std::nullopt;
    if (size_ >= 0 && !is_unchanged(file_.number(), path_.c_str(), size_, modified_))
      return std::nullopt;
    return bytes;
  }

 private:
  std::string path_;
  Descriptor file_;
  std::int64_t size_;
  std::int64_t modified_;
  bool is_local_;
};

// Returns the output from `begin` to `end`, or as much as there is input for.
std::optional<nb::bytes> snappy_decompress(nb::handle data, std::int64_t begin, std::int64_t end) {
  if (begin < 0 || end < begin) throw std::invalid_argument("the range is not valid");
  Exports exports;
  const ByteSpan input = exports.hold(data);
  const auto [scratch, output] = new_bytes(end);
  std::optional<Unlocked> released;
  if (end >= kWorthUnlocking) released.emplace();
  const std::int64_t made = snappy::decompress(input, {output, static_cast<std::size_t>(end)});
  released.reset();
  if (made < 0) return std::nullopt;
  return nb::bytes(output + begin, std::max(made, begin) - begin);
}

}  // namespace

void bind_files(nb::module_& module) {
  nb::class_<OpenFile>(module, "OpenFile")
      .def("__init__",
           [](OpenFile* self, nb::handle path, std::int64_t size, std::int64_t modified) {
             try {
               new (self) OpenFile(file_system_path(path), size, modified);
             } catch (const OsError& error) {
               raise(error, path);
             }
           })
      .def("read", [](const OpenFile& self, std::int64_t offset, std::int64_t count) {
        try {
          return self.read(offset, count);
        } catch (const OsError& error) {
          raise(error);
        }
      });
  module.def("snappy_decompress", snappy_decompress);
  module.def("snappy_fragments", [](nb::handle data) {
    Exports exports;
    return snappy::fragments(exports.hold(data));
  });
}

}  // namespace feedline::bindings
