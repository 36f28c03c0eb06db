#pragma once

#include <tiffio.h>

#include <array>
#include <string_view>

#include "core/bytes.h"
#include "core/handle.h"

namespace feedline {

// An open TIFF in memory that prints nothing and remembers what went wrong.
class TiffFile {
 public:
  explicit TiffFile(ByteSpan bytes);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }
  ByteSpan bytes() const { return input_.bytes(); }

  // Tags of the present page.
  int short_field(ttag_t tag) const;
  int long_field(ttag_t tag) const;
  std::string_view text_field(ttag_t tag) const;
  bool has_custom_field(ttag_t tag) const;

  bool is_last_page() const { return TIFFLastDirectory(get()) != 0; }
  // Returns false if there is none, or if it is damaged.
  bool next_page();

  // Throws DecodeError, with the library's reason, on failure or if it has reported damage.
  void check(bool succeeded) const;

 private:
  static int on_error(TIFF* tiff, void* self, const char* module, const char* format,
                      va_list arguments);
  static int on_warning(TIFF* tiff, void* self, const char* module, const char* format,
                        va_list arguments);

  ByteCursor input_;
  std::array<char, 200> problem_{};
  Handle<TIFF, TIFFClose> tiff_;
};

}  // namespace feedline
