// Thrift's compact protocol, in which Parquet describes itself. pyarrow does not show page headers
// or indexes, and aborts the process when asked about a damaged column.

#include "bindings/python.h"

namespace feedline::bindings {
namespace {

enum Kind {
  kTrue = 1,
  kFalse,
  kByte,
  kI16,
  kI32,
  kI64,
  kDouble,
  kBinary,
  kList,
  kSet,
  kStruct = 12
};
constexpr int kDeepest = 16;

class Parser {
 public:
  Parser(ByteSpan bytes, std::size_t at, int shown) : bytes_(bytes), at_(at), shown_(shown) {}

  std::size_t position() const { return at_; }

  nb::object read_struct(int depth) {
    const std::size_t start = at_;
    nb::object fields = depth < shown_ ? nb::dict() : nb::object();
    std::int64_t id = 0;
    while (const std::uint8_t head = byte()) {
      id = head < 16 ? static_cast<std::int16_t>(integer()) : id + (head >> 4);
      const int kind = head & 15;
      const bool is_flag = kind == kTrue || kind == kFalse;
      const nb::object value = is_flag ? nb::bool_(kind == kTrue) : read(kind, depth + 1);
      if (fields.is_valid()) fields[nb::int_(id)] = value;
    }
    return fields.is_valid() ? fields : shown(start, depth);
  }

 private:
  template <typename Number>
  nb::object shown(Number number, int depth) const {
    if (depth > shown_) return nb::none();
    return nb::int_(number);
  }

  void skip(std::uint64_t count) {
    if (at_ > bytes_.size() || count > bytes_.size() - at_)
      throw std::out_of_range("a header is cut short");
    at_ += count;
  }

  std::uint8_t byte() {
    skip(1);
    return bytes_[at_ - 1];
  }

  std::uint64_t varint() {
    std::uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const std::uint8_t next = byte();
      number |= static_cast<std::uint64_t>(next & 127) << shift;
      if (next < 128) return number;
    }
    throw std::invalid_argument("a header is damaged");
  }

  std::int64_t integer() {
    const std::uint64_t number = varint();
    return static_cast<std::int64_t>((number >> 1) ^ -(number & 1));
  }

  nb::object read(int kind, int depth, int lists = 0) {
    if (kind >= kTrue && kind <= kByte) return shown(byte(), depth);
    if (kind >= kI16 && kind <= kI64) return shown(integer(), depth);
    if (kind == kDouble || kind == kBinary) {
      skip(kind == kDouble ? sizeof(double) : varint());
      return nb::none();
    }
    if ((kind != kList && kind != kSet && kind != kStruct) || depth + lists > kDeepest)
      throw std::invalid_argument("a header is damaged");
    if (kind == kStruct) return read_struct(depth);
    const std::uint8_t head = byte();
    nb::list items;
    for (std::uint64_t left = head >> 4 == 15 ? varint() : head >> 4; left > 0; --left) {
      const nb::object item = read(head & 15, depth, lists + 1);
      if (depth <= shown_) items.append(item);
    }
    return items;
  }

  ByteSpan bytes_;
  std::size_t at_;
  int shown_;
};

}  // namespace

void bind_thrift(nb::module_& module) {
  // Returns a struct's fields by their ids, without text or floats, and where it ends. A struct
  // that is nested `depth` deep is given as its offset. Raises IndexError if the data is too short.
  module.def("thrift_struct", [](nb::handle data, std::size_t offset, int depth) {
    Exports exports;
    Parser parser(exports.hold(data), offset, std::max(depth, 1));
    const nb::any fields = nb::borrow<nb::any>(parser.read_struct(0));
    return std::pair(fields, parser.position());
  });
}

}  // namespace feedline::bindings
