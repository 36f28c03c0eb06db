#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace feedline {

// Messages give the cause alone. The job adds the source's name, once, for every kind.
// std::invalid_argument reaches Python as ValueError and std::out_of_range as IndexError.

// The data is bad, or past a limit.
struct DecodeError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The storage failed. Python sees the OSError subclass for the errno value.
struct OsError : std::system_error {
  explicit OsError(int number, std::string other_file = {})
      : std::system_error(number, std::generic_category()), other_file(std::move(other_file)) {}
  std::string other_file;  // set when the file at fault is not the request's source
};

struct Cancelled : std::runtime_error {
  Cancelled() : std::runtime_error("cancelled") {}
};

// A partly fetched source lacks these bytes. The caller fetches them and runs the request again,
// so no decode thread ever waits for a network.
struct MissingRange : std::runtime_error {
  MissingRange(std::int64_t offset, std::int64_t length)
      : std::runtime_error("bytes not fetched yet"), offset(offset), length(length) {}
  std::int64_t offset;
  std::int64_t length;
};

}  // namespace feedline
