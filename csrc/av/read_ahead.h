#pragma once

#include <algorithm>

#include "core/source.h"

namespace feedline::av {

// Turns many small reads near each other into one.
class ReadAhead {
 public:
  explicit ReadAhead(Reader& reader) : reader_(reader) {}

  // Valid until the next call. If it must read, it takes up to `ahead` more bytes that are at hand.
  ByteSpan view(std::int64_t offset, std::int64_t size, std::int64_t ahead) {
    if (offset < begin_ || offset + size > end_) {
      end_ = begin_ = offset;
      if (std::ssize(bytes_.span()) < size + ahead) bytes_ = Buffer(size + ahead);
      const std::span<std::uint8_t> into(bytes_.data(), size + ahead);
      const auto count = static_cast<std::int64_t>(reader_.read_at(offset, into));
      if (count < size) reader_.read_exactly(offset + count, into.subspan(count, size - count));
      end_ = offset + std::max(count, size);
    }
    return bytes_.span().subspan(offset - begin_, size);
  }

 private:
  Reader& reader_;
  Buffer bytes_;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

}  // namespace feedline::av
