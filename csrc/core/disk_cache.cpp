#include "core/disk_cache.h"

#include <sys/file.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <random>
#include <tuple>
#include <vector>

#include "core/bytes.h"
#include "core/checksum.h"
#include "core/descriptor.h"
#include "core/source.h"

namespace feedline {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "feedline-cache-1";
constexpr std::string_view kPartial = ".partial";
constexpr std::int64_t kBlock = 4096;
// Evicting means listing the folder, so a tenth is freed each time.
constexpr double kAfterEviction = 0.9;
constexpr std::int64_t kAbandonedSeconds = 600;
constexpr std::int64_t kRetrySeconds = 30;

std::int64_t on_disk(std::int64_t size) { return (size + kBlock - 1) / kBlock * kBlock; }

std::string header_of(std::string_view key, ByteSpan data) {
  const Checksum sum = keyed_checksum(as_bytes(key), data);
  return std::string(kMagic).append(reinterpret_cast<const char*>(sum.data()), sizeof sum);
}

void write_at(const Descriptor& file, std::int64_t offset, ByteSpan bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file.number(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw OsError(errno);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

class Lock {
 public:
  explicit Lock(const Descriptor& file) : file_(file) {
    while (flock(file_.number(), LOCK_EX) != 0) {
      if (errno != EINTR) throw OsError(errno);
    }
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { flock(file_.number(), LOCK_UN); }  // a forked child may share the descriptor

 private:
  const Descriptor& file_;
};

}  // namespace

std::optional<DiskCache::Entry> DiskCache::get(std::string_view key) {
  const std::string path = path_of(key);
  try {
    const auto reader = Source::file(path).open();
    Buffer file(reader->size());
    reader->read_exactly(0, {file.data(), file.size()});
    if (file.size() < kHeaderBytes ||
        !has_at(file.span(), 0, header_of(key, file.span().subspan(kHeaderBytes)))) {
      reserve(0, path);
      return std::nullopt;
    }
    if (evicts_) utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return Entry(std::move(file));
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

bool DiskCache::contains(std::string_view key) const {
  return access(path_of(key).c_str(), R_OK) == 0;
}

void DiskCache::put(std::string_view key, ByteSpan data) {
  const std::string path = path_of(key);
  std::random_device random;
  const std::string partial = path + "." + hexadecimal({random(), random()}).append(kPartial);
  const std::int64_t size = on_disk(std::ssize(data) + std::int64_t{kHeaderBytes});
  bool is_counted = false;
  try {
    fs::create_directories(fs::path(path).parent_path());
    // Counted first, so that a crash can only overstate the usage, and by one entry.
    is_counted = reserve(size, path);
    if (is_counted) {
      {
        const Descriptor file(partial, O_WRONLY | O_CREAT | O_EXCL);
        write_at(file, 0, as_bytes(header_of(key, data)));
        write_at(file, kHeaderBytes, data);
      }
      reserve(0, path, partial);  // another writer may have stored it meanwhile
      retry_at_ = 0;
      return;
    }
    was_full_ = true;
  } catch (const std::system_error& error) {
    write_error_ = error.code().value();
    unlink(partial.c_str());
    try {
      if (is_counted) reserve(-size, partial);
    } catch (const std::system_error&) {
      // The usage stays overstated.
    }
  }
  retry_at_ = std::time(nullptr) + kRetrySeconds;
}

bool DiskCache::seems_writable() const { return std::time(nullptr) >= retry_at_; }

std::string DiskCache::path_of(std::string_view key) const {
  if (key.starts_with('@')) return (root_ + "/").append(key);
  const std::string name = hexadecimal(checksum(as_bytes(key)));
  return fs::path(root_) / name.substr(0, 2) / name.substr(2);
}

// Removes the entry `replaced`, and counts `size` more bytes if there is room. The file
// `successor`, which is counted already, then takes the entry's place.
bool DiskCache::reserve(std::int64_t size, const std::string& replaced,
                        const std::string& successor) {
  if (size > size_) return false;
  const Descriptor usage(root_ + "/usage", O_RDWR | O_CREAT);
  const Lock lock(usage);
  constexpr int kDigits = 32;
  std::array<char, kDigits + 1> text{};
  const char* end = text.data() + std::max<ssize_t>(read(usage.number(), text.data(), kDigits), 0);
  const char* digits = std::find_if(text.cbegin(), end, [](char c) { return c != ' '; });
  std::int64_t used = -1;
  if (std::from_chars(digits, end, used).ptr != end || used < 0) used = evict(INT64_MAX);
  if (struct stat old{}; stat(replaced.c_str(), &old) == 0 && unlink(replaced.c_str()) == 0) {
    used = std::max<std::int64_t>(used - on_disk(old.st_size), 0);
  }
  if (used > size_ - size && evicts_ && size > 0) {
    used = evict(static_cast<std::int64_t>(static_cast<double>(size_) * kAfterEviction) - size);
  }
  const bool has_room = size <= 0 || used <= size_ - size;
  if (has_room) used = std::max<std::int64_t>(used + size, 0);
  std::snprintf(text.data(), text.size(), "%32lld", static_cast<long long>(used));
  write_at(usage, 0, as_bytes({text.data(), kDigits}));
  if (!successor.empty()) fs::rename(successor, replaced);
  return has_room;
}

// Removes the entries that were used longest ago, down to `target` bytes. Returns what is left.
std::int64_t DiskCache::evict(std::int64_t target) const {
  std::vector<std::tuple<std::time_t, long, std::int64_t, std::string>> entries;
  std::int64_t used = 0;
  for (fs::recursive_directory_iterator at(root_), end; at != end; ++at) {
    struct stat status{};
    if (at.depth() == 0 || stat(at->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode))
      continue;
    entries.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, on_disk(status.st_size),
                         at->path());
    used += on_disk(status.st_size);
  }
  std::ranges::sort(entries);
  const std::time_t abandoned = std::time(nullptr) - kAbandonedSeconds;
  for (const auto& [seconds, nanoseconds, size, path] : entries) {
    if (used > target || (path.ends_with(kPartial) && seconds < abandoned)) {
      unlink(path.c_str());
      used -= size;
    }
  }
  return used;
}

}  // namespace feedline
