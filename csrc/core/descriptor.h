#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "core/error.h"

namespace feedline {

// An open file. Throws OsError.
class Descriptor {
 public:
  // O_NONBLOCK keeps a named pipe from holding the thread; it does nothing to a regular file.
  explicit Descriptor(const std::string& path, int flags = O_RDONLY)
      : number_(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
    if (number_ < 0) throw OsError(errno);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  int number() const { return number_; }

  struct stat status() const {
    struct stat status{};
    if (fstat(number_, &status) != 0) throw OsError(errno);
    return status;
  }

 private:
  int number_;
};

}  // namespace feedline
