#pragma once

#include <csetjmp>
#include <cstdio>  // jpeglib.h uses FILE without including this
#include <exception>

#include <jpeglib.h>

#include "core/buffer.h"
#include "core/request.h"
#include "transform/geometry.h"

namespace feedline::jpeg {

class EntropyHook;

// Owns a libjpeg decompressor over bytes in memory, for one decode. It reads the header, prints
// nothing, and turns errors, and the warnings that mean wrong pixels, into exceptions.
class Decompressor {
 public:
  explicit Decompressor(ByteSpan bytes);
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor();

  jpeg_decompress_struct* get() { return &state_; }
  jpeg_decompress_struct* operator->() { return &state_; }
  const jpeg_decompress_struct* operator->() const { return &state_; }

  Orientation orientation() const;
  bool has_many_scans() const { return has_many_scans_; }
  // The lossless process has no blocks, so it can be neither cropped nor scaled.
  bool is_lossless() const { return is_lossless_; }

  // How the hook finds itself from the library's callback.
  void set_hook(EntropyHook* hook) { hook_ = hook; }
  EntropyHook* hook() const { return hook_; }

  // Polls for cancellation and enforces the scan limit from now on.
  void watch(Task& task);

  // Every call into the library goes through here. It leaves by longjmp, so `calls` must hold
  // nothing with a destructor.
  template <typename Calls>
  void guard(const Calls& calls) {
    if (setjmp(escape_) != 0) std::rethrow_exception(failure_);  // NOLINT(cert-err52-cpp)
    calls();
  }

  // The reverse, for callbacks: carries an exception from `work` across the library's C frames.
  template <typename Work>
  void call_back(const Work& work) {
    try {
      work();
      return;
    } catch (...) {
      failure_ = std::current_exception();
    }
    std::longjmp(escape_, 1);  // NOLINT(cert-err52-cpp)
  }

 private:
  void install_error_handler();
  void install_source(ByteSpan bytes);
  void on_warning() const;
  void on_end_of_data();
  void on_progress() const;
  void read_metadata_segment();
  void skip(long count);
  [[noreturn]] void throw_library_message() const;

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_source_mgr source_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  std::exception_ptr failure_;
  Task* task_ = nullptr;
  EntropyHook* hook_ = nullptr;
  ByteSpan exif_;
  ByteSpan xmp_;
  bool has_many_scans_ = false;
  bool is_lossless_ = false;
  bool may_lack_end_marker_ = false;
  bool ran_out_ = false;
};

}  // namespace feedline::jpeg
