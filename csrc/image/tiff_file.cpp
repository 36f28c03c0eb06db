#include "image/tiff_file.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>

#include "core/error.h"
#include "core/limits.h"

namespace feedline {
namespace {

ByteCursor& cursor(thandle_t handle) { return *static_cast<ByteCursor*>(handle); }

tmsize_t read(thandle_t handle, void* into, tmsize_t count) {
  return static_cast<tmsize_t>(cursor(handle).read(into, count));
}

toff_t seek(thandle_t handle, toff_t offset, int whence) {
  if (whence == SEEK_CUR) offset += cursor(handle).position();
  if (whence == SEEK_END) offset += cursor(handle).bytes().size();
  cursor(handle).seek(offset);
  return offset;
}

}  // namespace

TiffFile::TiffFile(ByteSpan bytes) : input_(bytes) {
  const Handle<TIFFOpenOptions, TIFFOpenOptionsFree> options(allocated(TIFFOpenOptionsAlloc()));
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), limits().max_output_bytes);
  tiff_.reset(TIFFClientOpenExt(
      "", "rm", &input_, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
      [](thandle_t) { return 0; },
      [](thandle_t handle) -> toff_t { return cursor(handle).bytes().size(); }, nullptr, nullptr,
      options.get()));
  if (tiff_ == nullptr) check(false);
  problem_[0] = '\0';  // a bad tag that the pixels do not need
}

int TiffFile::short_field(ttag_t tag) const {
  std::uint16_t value = 0;
  TIFFGetFieldDefaulted(get(), tag, &value);
  return value;
}

int TiffFile::long_field(ttag_t tag) const {
  std::uint32_t value = 0;
  TIFFGetFieldDefaulted(get(), tag, &value);
  return static_cast<int>(std::min<std::uint32_t>(value, INT32_MAX));
}

std::string_view TiffFile::text_field(ttag_t tag) const {
  const TIFFField* field = TIFFFindField(get(), tag, TIFF_ASCII);
  const char* text = nullptr;
  if (field == nullptr) return {};
  if (TIFFFieldPassCount(field) == 0) return TIFFGetField(get(), tag, &text) != 0 ? text : "";
  // A tag that this version of the library does not know comes with its length.
  std::uint32_t length = 0;
  if (TIFFFieldReadCount(field) != TIFF_VARIABLE2) return {};
  if (TIFFGetField(get(), tag, &length, &text) == 0 || text == nullptr) return {};
  return {text, strnlen(text, length)};
}

bool TiffFile::has_custom_field(ttag_t tag) const {
  for (int i = 0; i < TIFFGetTagListCount(get()); ++i) {
    if (TIFFGetTagListEntry(get(), i) == tag) return true;
  }
  return false;
}

bool TiffFile::next_page() {
  if (TIFFReadDirectory(get()) == 0) return false;
  problem_[0] = '\0';
  return true;
}

void TiffFile::check(bool succeeded) const {
  if (succeeded && problem_[0] == '\0') return;
  throw DecodeError(std::string("cannot decode the TIFF: ") +
                    (problem_[0] != '\0' ? problem_.data() : "the file is truncated or damaged"));
}

int TiffFile::on_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                       va_list arguments) {
  auto& problem = static_cast<TiffFile*>(self)->problem_;
  if (problem[0] == '\0') std::vsnprintf(problem.data(), problem.size(), format, arguments);
  return 1;
}

// These codecs only warn of damaged data, and make up the pixels.
int TiffFile::on_warning(TIFF* tiff, void* self, const char* module, const char* format,
                         va_list arguments) {
  const std::string_view name = module != nullptr ? module : "";
  const bool is_damage = name.starts_with("Fax") || name == "JPEGLib" || name == "LibJpeg";
  return is_damage ? on_error(tiff, self, module, format, arguments) : 1;
}

}  // namespace feedline
