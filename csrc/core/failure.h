#pragma once

#include <cstdint>
#include <string>

namespace feedline {

enum class FailureKind : std::uint8_t { kDecode, kIndex, kValue, kMemory, kOs, kOther };

// An exception as plain data, to cross threads and to reach Python.
struct Failure {
  FailureKind kind = FailureKind::kOther;
  int number = 0;       // errno, for kOs
  std::string message;  // for kOs, the file at fault if it is not the source

  // Call the first before the work, and the second inside its catch block.
  static void begin_attempt();
  static Failure current();
};

}  // namespace feedline
