#include "core/failure.h"

#include <cerrno>
#include <new>

#include "core/error.h"

namespace feedline {

void Failure::begin_attempt() { errno = 0; }

Failure Failure::current() {
  // Libraries report a failed allocation in many ways, most of them as damage. malloc has one.
  const bool lacked_memory = errno == ENOMEM;
  try {
    throw;
  } catch (const DecodeError& error) {
    if (lacked_memory) return {FailureKind::kMemory, 0, "out of memory"};
    return {FailureKind::kDecode, 0, error.what()};
  } catch (const OsError& error) {
    return {FailureKind::kOs, error.code().value(), error.other_file};
  } catch (const std::out_of_range& error) {
    return {FailureKind::kIndex, 0, error.what()};
  } catch (const std::invalid_argument& error) {
    return {FailureKind::kValue, 0, error.what()};
  } catch (const std::bad_alloc&) {
    return {FailureKind::kMemory, 0, "out of memory"};
  } catch (const std::exception& error) {
    return {FailureKind::kOther, 0, error.what()};
  }
}

}  // namespace feedline
