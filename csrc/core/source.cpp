#include "core/source.h"

#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <map>
#include <thread>

#include "core/descriptor.h"
#include "core/error.h"
#include "core/record.h"
#include "core/stopwatch.h"

namespace feedline {
namespace {

constexpr long kFuse = 0x65735546;  // FUSE_SUPER_MAGIC, which older kernels' headers lack

thread_local double read_seconds = 0;

// A file's times move in ticks, and a second change within one would not show.
constexpr auto kKernelTick = std::chrono::milliseconds(12);
constexpr auto kCoarsestTick = std::chrono::seconds(2);

// Waits out a short tick. Returns false if the last change is too recent to rule out another.
bool is_settled(const struct stat& status) {
  using namespace std::chrono;
  const auto age = system_clock::now().time_since_epoch() - seconds(status.st_ctim.tv_sec) -
                   nanoseconds(status.st_ctim.tv_nsec);
  if (status.st_ctim.tv_nsec % 10'000'000 == 0) return abs(age) > kCoarsestTick;
  if (abs(age) < kKernelTick) std::this_thread::sleep_for(kKernelTick - age);
  return true;
}

// FUSE numbers its files anew at each mount.
bool has_lasting_inode(const Descriptor& file, dev_t device) {
  thread_local std::map<dev_t, bool> known;  // asking can take a trip to a server
  const auto [answer, is_new] = known.try_emplace(device, true);
  if (struct statfs system{}; is_new && fstatfs(file.number(), &system) == 0)
    answer->second = system.f_type != kFuse;
  return answer->second;
}

class FileReader final : public Reader {
 public:
  explicit FileReader(const std::string& path) : path_(path), file_(path) {
    const struct stat status = file_.status();
    if (S_ISDIR(status.st_mode)) throw OsError(EISDIR);
    if (!S_ISREG(status.st_mode)) {
      throw DecodeError("not a regular file; open a pipe or a device and pass the file object");
    }
    size_ = status.st_size;
  }

  std::int64_t size() const override { return size_; }

  std::size_t read_at(std::int64_t offset, std::span<std::uint8_t> into) override {
    const Stopwatch watch;
    std::size_t done = 0;
    while (done < into.size() && offset < size_) {
      const auto wanted = std::min(into.size() - done, static_cast<std::size_t>(size_ - offset));
      const ssize_t count = pread(file_.number(), into.data() + done, wanted, offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw OsError(errno);
      if (count == 0) throw DecodeError("the file was cut short while it was being read");
      done += count;
      offset += count;
    }
    read_seconds += watch.seconds();
    return done;
  }

  // The change time moves with every write, also one that puts the modification time back.
  std::optional<Checksum> identity() override {
    const struct stat status = file_.status();
    if (status.st_size != size_ || !is_settled(status)) return std::nullopt;
    std::error_code error;
    const std::string real_path = std::filesystem::canonical(path_, error);
    if (error) return std::nullopt;
    RecordWriter facts;
    facts.put_list(real_path);
    facts.put(std::array<std::int64_t, 6>{
        has_lasting_inode(file_, status.st_dev) ? static_cast<std::int64_t>(status.st_ino) : 0,
        size_, status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
        status.st_ctim.tv_nsec});
    return checksum(facts.bytes());
  }

 private:
  std::string path_;
  Descriptor file_;
  std::int64_t size_ = 0;
};

class PieceReader : public Reader {
 public:
  PieceReader(std::int64_t size, std::vector<Source::Piece> pieces,
              std::optional<Checksum> identity)
      : size_(size), pieces_(std::move(pieces)), identity_(identity) {}

  std::int64_t size() const override { return size_; }

  std::size_t read_at(std::int64_t offset, std::span<std::uint8_t> into) override {
    if (offset >= size_ || into.empty()) return 0;
    const ByteSpan here = from(offset);
    if (here.empty()) throw MissingRange(offset, std::min(std::ssize(into), size_ - offset));
    const std::size_t count = std::min(here.size(), into.size());
    std::memcpy(into.data(), here.data(), count);
    return count;
  }

  void require(std::int64_t offset, std::int64_t length) override {
    const std::int64_t end = std::min(offset + length, size_);
    while (offset < end) {
      const ByteSpan here = from(offset);
      if (here.empty()) throw MissingRange(offset, end - offset);
      offset += std::ssize(here);
    }
  }

  ByteSpan whole() override {
    const ByteSpan first = from(0);
    return std::ssize(first) == size_ ? first : Reader::whole();
  }

  std::optional<Checksum> identity() override { return identity_; }

 private:
  ByteSpan from(std::int64_t offset) const {
    for (const auto& [start, bytes] : pieces_) {
      if (offset >= start && offset - start < std::ssize(bytes))
        return bytes.subspan(offset - start);
    }
    return {};
  }

  std::int64_t size_;
  std::vector<Source::Piece> pieces_;
  std::optional<Checksum> identity_;
};

class MemoryReader final : public PieceReader {
 public:
  explicit MemoryReader(ByteSpan bytes) : PieceReader(std::ssize(bytes), {{0, bytes}}, {}) {}

  std::optional<Checksum> identity() override {
    if (!hash_) hash_ = checksum(whole());
    return hash_;
  }
  bool hashes_for_identity() const override { return true; }

 private:
  std::optional<Checksum> hash_;
};

class ListReader final : public PieceReader {
 public:
  explicit ListReader(std::shared_ptr<const std::vector<Source>> parts)
      : PieceReader(0, {}, {}), parts_(std::move(parts)) {}

  std::span<const Source> parts() const override { return *parts_; }

 private:
  std::shared_ptr<const std::vector<Source>> parts_;
};

}  // namespace

void Reader::read_exactly(std::int64_t offset, std::span<std::uint8_t> into) {
  require(offset, std::ssize(into));
  while (!into.empty()) {
    const std::size_t count = read_at(offset, into);
    if (count == 0) throw DecodeError("the file is truncated");
    offset += static_cast<std::int64_t>(count);
    into = into.subspan(count);
  }
}

ByteSpan Reader::whole() {
  if (whole_.data() == nullptr) {
    require(0, size());
    Buffer bytes(size());
    read_exactly(0, {bytes.data(), bytes.size()});
    whole_ = std::move(bytes);
  }
  return whole_.span();
}

Source Source::file(std::string path) {
  Source source;
  source.path_ = std::move(path);
  return source;
}

Source Source::memory(ByteSpan bytes) {
  return Source([bytes] { return std::make_unique<MemoryReader>(bytes); });
}

Source Source::pieces(std::int64_t size, std::vector<Piece> pieces,
                      std::optional<Checksum> identity) {
  return Source([=, pieces = std::move(pieces)] {
    return std::make_unique<PieceReader>(size, pieces, identity);
  });
}

Source Source::list(std::vector<Source> parts) {
  return Source([shared = std::make_shared<const std::vector<Source>>(std::move(parts))] {
    return std::make_unique<ListReader>(shared);
  });
}

std::unique_ptr<Reader> Source::open() const {
  if (opener_) return opener_();
  if (path_.find('\0') != std::string::npos) throw std::invalid_argument("a path has no null byte");
  const Stopwatch watch;
  auto reader = std::make_unique<FileReader>(path_);
  read_seconds += watch.seconds();
  return reader;
}

double thread_read_seconds() { return read_seconds; }

}  // namespace feedline
