#include "image/jpeg/decompressor.h"

#include <jerror.h>

#include <array>
#include <string>
#include <string_view>

#include "core/bytes.h"
#include "core/error.h"
#include "core/limits.h"
#include "image/exif.h"

namespace feedline::jpeg {
namespace {

template <typename State>
Decompressor& owner(State* state) {
  return *static_cast<Decompressor*>(state->client_data);
}

[[noreturn]] void throw_truncated() {
  throw DecodeError("truncated JPEG: the data ends before the picture does");
}

}  // namespace

Decompressor::Decompressor(ByteSpan bytes) {
  state_.client_data = this;
  install_error_handler();
  try {
    guard([&] {
      jpeg_create_decompress(&state_);
      install_source(bytes);
      jpeg_set_marker_processor(&state_, JPEG_APP0 + 1, [](j_decompress_ptr state) -> boolean {
        owner(state).call_back([&] { owner(state).read_metadata_segment(); });
        return TRUE;
      });
      jpeg_read_header(&state_, TRUE);
      has_many_scans_ = jpeg_has_multiple_scans(&state_) != FALSE;
    });
  } catch (...) {
    jpeg_destroy_decompress(&state_);
    throw;
  }
  is_lossless_ = state_.progressive_mode == FALSE && state_.Ss != 0 && state_.Se == 0;
  // Only a lone Huffman scan shows by itself whether all of the picture is there.
  may_lack_end_marker_ = !has_many_scans_ && state_.arith_code == FALSE;
}

Decompressor::~Decompressor() { jpeg_destroy_decompress(&state_); }

Orientation Decompressor::orientation() const {
  if (const auto found = exif_orientation(exif_)) return *found;
  return xmp_orientation(xmp_).value_or(Orientation{});
}

void Decompressor::watch(Task& task) {
  task_ = &task;
  progress_.progress_monitor = [](j_common_ptr state) {
    owner(state).call_back([&] { owner(state).on_progress(); });
  };
  state_.progress = &progress_;
}

void Decompressor::install_error_handler() {
  state_.err = jpeg_std_error(&errors_);
  errors_.error_exit = [](j_common_ptr state) {
    owner(state).call_back([&] { owner(state).throw_library_message(); });
  };
  errors_.emit_message = [](j_common_ptr state, int level) {
    if (level < 0) owner(state).call_back([&] { owner(state).on_warning(); });
  };
}

void Decompressor::install_source(ByteSpan bytes) {
  source_.next_input_byte = bytes.data();
  source_.bytes_in_buffer = bytes.size();
  source_.init_source = source_.term_source = [](j_decompress_ptr) {};
  source_.resync_to_restart = jpeg_resync_to_restart;
  source_.fill_input_buffer = [](j_decompress_ptr state) -> boolean {
    owner(state).call_back([&] { owner(state).on_end_of_data(); });
    return TRUE;
  };
  source_.skip_input_data = [](j_decompress_ptr state, long count) {
    owner(state).call_back([&] { owner(state).skip(count); });
  };
  state_.src = &source_;
}

void Decompressor::on_warning() const {
  switch (errors_.msg_code) {
    case JWRN_EXTRANEOUS_DATA:
      // Spare bytes and then no end marker: a partial download, padded to its full size.
      if (ran_out_) throw_truncated();
      return;
    case JWRN_ADOBE_XFORM:
    case JWRN_BOGUS_PROGRESSION:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL:
      return;
    default:
      throw_library_message();
  }
}

void Decompressor::on_end_of_data() {
  static constexpr std::array<JOCTET, 2> kEndMarker{0xFF, JPEG_EOI};
  if (!may_lack_end_marker_ || ran_out_) throw_truncated();
  ran_out_ = true;
  source_.next_input_byte = kEndMarker.data();
  source_.bytes_in_buffer = kEndMarker.size();
}

void Decompressor::on_progress() const {
  task_->check_cancelled();
  const std::int64_t limit = limits().max_jpeg_scans;
  if (state_.input_scan_number > limit) {
    throw DecodeError("the JPEG has more than " + std::to_string(limit) +
                      " scans; raise max_jpeg_scans with feedline.set_limits to decode it");
  }
}

// Remembers where EXIF and XMP are; the library's own way would copy them.
void Decompressor::read_metadata_segment() {
  const JOCTET* start = source_.next_input_byte;
  skip(2);
  const long length = (start[0] << 8 | start[1]) - 2;
  if (length <= 0) return;
  skip(length);
  const ByteSpan segment(start + 2, static_cast<std::size_t>(length));
  const std::string_view text = as_text(segment);
  if (exif_.empty() && text.starts_with(std::string_view("Exif\0\0", 6))) exif_ = segment;
  if (text.starts_with("http://ns.adobe.com/xap/1.0/")) xmp_ = segment;
}

void Decompressor::skip(long count) {
  if (count <= 0) return;
  if (static_cast<std::size_t>(count) > source_.bytes_in_buffer) throw_truncated();
  source_.next_input_byte += count;
  source_.bytes_in_buffer -= count;
}

void Decompressor::throw_library_message() const {
  if (ran_out_ || errors_.msg_code == JWRN_HIT_MARKER) throw_truncated();
  std::array<char, JMSG_LENGTH_MAX> message{};
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it only reads
  auto* state = const_cast<jpeg_decompress_struct*>(&state_);
  errors_.format_message(reinterpret_cast<j_common_ptr>(state), message.data());
  throw DecodeError(std::string("cannot decode the JPEG: ") + message.data());
}

}  // namespace feedline::jpeg
