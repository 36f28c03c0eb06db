#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/buffer.h"
#include "core/checksum.h"

namespace feedline {

class Source;

// Random access to the bytes of one open source.
class Reader {
 public:
  virtual ~Reader() = default;
  // Negative for a stream, which can only be read in order.
  virtual std::int64_t size() const = 0;

  // Fills `into` and returns the count, which is short only at the end of the source or of what
  // has been fetched. Throws OsError, or MissingRange if the first byte is not here.
  virtual std::size_t read_at(std::int64_t offset, std::span<std::uint8_t> into) = 0;

  // Says that this range is about to be read. A partly fetched source throws MissingRange for all
  // that it lacks of it, which turns many small fetches into one.
  virtual void require(std::int64_t /*offset*/, std::int64_t /*length*/) {}

  // Fills all of `into`, or throws.
  void read_exactly(std::int64_t offset, std::span<std::uint8_t> into);

  // All the bytes, valid while the reader lives. Memory is not copied, so there is no slack.
  virtual ByteSpan whole();

  // Equal only for equal bytes, also in other processes. Empty if nothing vouches for that.
  virtual std::optional<Checksum> identity() { return std::nullopt; }
  // Whether the identity costs a pass over all the bytes.
  virtual bool hashes_for_identity() const { return false; }
  // Whether several threads may call read_at and require at once.
  virtual bool allows_threads() const { return true; }
  // The sources that a list is made of.
  virtual std::span<const Source> parts() const { return {}; }

 private:
  Buffer whole_;
};

// Where encoded bytes are. It owns no memory: the creator keeps spans alive.
class Source {
 public:
  struct Piece {
    std::int64_t offset;
    ByteSpan bytes;
  };

  using Opener = std::function<std::unique_ptr<Reader>()>;

  explicit Source(Opener opener) : opener_(std::move(opener)) {}
  static Source file(std::string path);
  static Source memory(ByteSpan bytes);
  // What has been fetched so far of an object of `size` bytes.
  static Source pieces(std::int64_t size, std::vector<Piece> pieces,
                       std::optional<Checksum> identity);
  static Source list(std::vector<Source> parts);

  std::unique_ptr<Reader> open() const;
  // Empty unless it is a file.
  const std::string& path() const { return path_; }

 private:
  Source() = default;

  Opener opener_;
  std::string path_;
};

// Seconds that this thread has spent opening and reading files, for the pipeline's statistics.
double thread_read_seconds();

}  // namespace feedline
