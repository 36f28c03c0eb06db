#pragma once

// What we store, as little-endian values one after another. A list is a u64 count, then its items.

#include <bit>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "core/bytes.h"
#include "core/error.h"

namespace feedline {

static_assert(std::endian::native == std::endian::little);

template <typename T>
concept Storable = std::has_unique_object_representations_v<T> || std::is_floating_point_v<T>;

class RecordWriter {
 public:
  template <Storable T>
  void put(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  template <typename List>
    requires Storable<typename List::value_type>
  void put_list(const List& list) {
    put(std::uint64_t{list.size()});
    bytes_.append(reinterpret_cast<const char*>(list.data()), std::span(list).size_bytes());
  }

  ByteSpan bytes() const { return as_bytes(bytes_); }

 private:
  std::string bytes_;
};

class RecordReader {
 public:
  explicit RecordReader(ByteSpan bytes) : rest_(bytes) {}

  static void expect(bool is_sound) {
    if (!is_sound) throw DecodeError("a stored record is malformed");
  }

  template <Storable T>
  T get() {
    T value;
    std::memcpy(&value, take(1, sizeof value).data(), sizeof value);
    return value;
  }

  // A list of bytes, without a copy.
  ByteSpan get_bytes() { return take(get<std::uint64_t>(), 1); }

  template <Storable T>
  std::vector<T> get_list() {
    const ByteSpan bytes = take(get<std::uint64_t>(), sizeof(T));
    std::vector<T> list(bytes.size() / sizeof(T));
    std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(list.data()));
    return list;
  }

 private:
  ByteSpan take(std::uint64_t count, std::size_t size) {
    expect(count <= rest_.size() / size);
    return std::exchange(rest_, rest_.subspan(count * size)).first(count * size);
  }

  ByteSpan rest_;
};

}  // namespace feedline
