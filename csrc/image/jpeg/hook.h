#pragma once

#include <optional>

#include "image/jpeg/decompressor.h"
#include "image/jpeg/entropy.h"

namespace feedline::jpeg {

// Puts our entropy decoder in place of the library's, for one decode. This alone knows libjpeg's
// private interface, and relies on two facts: `decode_mcu` is the second pointer of the entropy
// decoder, and it is called once for each MCU, in order.
class EntropyHook {
 public:
  static bool suits(const Decompressor& library);

  // Call it after jpeg_start_decompress. `window` is what will be read, in pixels shrunk by
  // `shrink`. With `remember`, checkpoints are looked up and kept. Throws Irregular.
  EntropyHook(Decompressor& library, ByteSpan file, Rect window, int shrink, bool remember,
              Task& task);
  EntropyHook(const EntropyHook&) = delete;
  EntropyHook& operator=(const EntropyHook&) = delete;
  ~EntropyHook() = default;

  // Checks the rest of the stream. Throws Irregular.
  void finish();

 private:
  static boolean decode_mcu(j_decompress_ptr state, JBLOCKROW* blocks);

  Rect wanted_;  // in MCUs
  int columns_;
  std::optional<Checksum> file_;
  EntropyDecoder decoder_;
  int column_ = 0;
  int row_ = 0;
};

}  // namespace feedline::jpeg
