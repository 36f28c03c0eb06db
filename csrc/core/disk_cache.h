#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/buffer.h"

namespace feedline {

// A folder of checksummed entries, shared by threads and processes, that can only ever fail to have
// one.
//
// In version 1 an entry is "feedline-cache-1", an XXH3-128 of its key and its data, then the data.
// It is written under a temporary name and renamed. The file `usage` holds the total size, and its
// lock orders all changes. A key that starts with "@" is the entry's path; others are hashed.
class DiskCache {
 public:
  class Entry {
   public:
    explicit Entry(Buffer file) : file_(std::move(file)) {}
    ByteSpan data() const { return file_.span().subspan(kHeaderBytes); }
    Buffer release() { return std::move(file_); }

   private:
    Buffer file_;
  };

  static constexpr std::size_t kHeaderBytes = 32;

  DiskCache(const std::string& directory, std::int64_t size, bool evicts)
      : root_(directory + "/v1"), size_(size), evicts_(evicts) {}

  std::optional<Entry> get(std::string_view key);
  bool contains(std::string_view key) const;
  void put(std::string_view key, ByteSpan data);

  // False for a while after a put that failed, so that no work is done only to be lost.
  bool seems_writable() const;
  // The errno value of the last write that failed, or zero.
  int write_error() const { return write_error_; }
  // Whether an entry was ever left out for the limit.
  bool was_full() const { return was_full_; }

 private:
  std::string path_of(std::string_view key) const;
  bool reserve(std::int64_t size, const std::string& replaced, const std::string& successor = {});
  std::int64_t evict(std::int64_t target) const;

  std::string root_;
  std::int64_t size_;
  bool evicts_;
  std::atomic<int> write_error_{0};
  std::atomic<bool> was_full_{false};
  std::atomic<std::int64_t> retry_at_{0};
};

}  // namespace feedline
