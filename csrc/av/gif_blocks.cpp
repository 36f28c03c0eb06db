#include "av/gif_blocks.h"

#include <algorithm>
#include <string>

#include "core/bytes.h"
#include "core/error.h"
#include "core/limits.h"
#include "image/formats.h"

namespace feedline::av {
namespace {

constexpr const char* kControlBlock = "!\xF9\x04";  // comes before each frame of an animation
constexpr std::size_t kSmallestFrameBytes = 22;     // with that block

std::size_t palette_bytes(ByteSpan file, std::size_t flags_at) {
  const std::uint32_t flags = big_endian(file, flags_at, 1);
  return (flags & 0x80) != 0 ? 6 << (flags & 7) : 0;
}

// Only decoding tells whether data with no terminator holds all of a frame.
void check_pixels(ByteSpan header, ByteSpan frame) {
  const std::string alone = std::string(as_text(header)).append(as_text(frame));
  const auto still = open_gif(as_bytes(alone));
  const Size size = still->info().stored;
  check_picture_size(size.width, size.height);
  IdleTask task;
  still->decode_region(Mode::kIndex, {0, 0, size.width, size.height}, 1, task);
}

bool is_block_mark(std::uint8_t byte) { return byte == '!' || byte == ',' || byte == ';'; }

// Stray bytes may hold a block's mark by chance, so after them the mark alone is not enough.
bool is_likely_block(ByteSpan file, std::size_t at) {
  for (const char* extension : {kControlBlock, "!\xFF\x0B", "!\x01\x0C", "!\xFE"}) {
    if (has_at(file, at, extension)) return true;
  }
  const auto is_on_canvas = [&](std::size_t axis) {
    const std::uint32_t length = little_endian(file, at + 5 + axis, 2);
    return length > 0 &&
           little_endian(file, at + 1 + axis, 2) + length <= little_endian(file, 6 + axis, 2);
  };
  return file[at] == ',' && is_on_canvas(0) && is_on_canvas(2);
}

// Returns the place of the next block or of the trailer, or the file's size.
std::size_t skip_stray_bytes(ByteSpan file, std::size_t at) {
  while (at < file.size() && file[at] == 0) ++at;  // padding
  const bool is_early_trailer = has_at(file, at, ";") && has_at(file, at + 1, kControlBlock);
  if (at < file.size() && is_block_mark(file[at]) && !is_early_trailer) return at;
  while (at < file.size() && !is_likely_block(file, at)) ++at;
  return at;
}

}  // namespace

std::string mend_gif_blocks(ByteSpan file) {
  const std::size_t header_end = std::min(13 + palette_bytes(file, 10), file.size());
  std::string mended(as_text(file.first(header_end)));
  std::size_t frames_end = header_end;
  bool awaits_frame = true;
  for (std::size_t at = header_end; at < file.size();) {
    const std::size_t next = skip_stray_bytes(file, at);
    if (next - at >= kSmallestFrameBytes) {
      throw DecodeError("the GIF is damaged: " + std::to_string(next - at) + " bytes from offset " +
                        std::to_string(at) + " are in no block, and may have been frames");
    }
    at = next;
    if (at == file.size() || file[at] == ';') break;
    const ByteSpan block = file.subspan(at);
    const bool is_frame = block[0] == ',';
    const bool is_control = has_at(block, 0, "!\xF9") || block.size() == 1;
    awaits_frame = !is_frame && (awaits_frame || is_control);
    at += is_frame ? 11 + palette_bytes(file, at + 9) : 2;
    while (at < file.size() && file[at] != 0) at += 1 + file[at];
    if (at >= file.size()) {
      if (awaits_frame || (is_frame && at > file.size())) {
        throw DecodeError("the file is truncated: its last frame is not whole");
      }
      if (!is_frame) break;
      check_pixels(file.first(header_end), block);
    }
    mended.append(as_text(block.first(at++ - next))).push_back('\0');
    if (is_frame) frames_end = mended.size();
  }
  mended.resize(frames_end);
  mended += ';';
  return mended;
}

}  // namespace feedline::av
