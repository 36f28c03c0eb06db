#include "core/limits.h"

#include <string>

#include "core/error.h"

namespace feedline {

Limits& limits() {
  static constinit Limits current;
  return current;
}

void check_picture_size(std::int64_t width, std::int64_t height) {
  const auto size = [&] { return std::to_string(width) + "x" + std::to_string(height); };
  if (width <= 0 || height <= 0) throw DecodeError("the picture is empty: " + size());
  if (width > kMaxSide || height > kMaxSide) {
    throw DecodeError("a picture of " + size() + " has a side over the limit of " +
                      std::to_string(kMaxSide) + " pixels");
  }
  const std::int64_t limit = limits().max_pixels;
  if (width * height > limit) {
    throw DecodeError("a picture of " + size() + " is over the limit of " + std::to_string(limit) +
                      " pixels; raise max_pixels with feedline.set_limits to decode it");
  }
}

void check_frame_count(std::size_t count) {
  if (count <= kMaxFrames) return;
  throw DecodeError("more than " + std::to_string(kMaxFrames) +
                    " frames cannot be indexed or make one clip, as that is the limit; read the "
                    "video in chunks with feedline.read_video");
}

void check_packet_size(std::size_t bytes, const char* what) {
  if (bytes <= std::size_t{1} << 30) return;
  throw DecodeError(std::string(what) + " of " + std::to_string(bytes) +
                    " bytes is over the limit of 1 GiB");
}

void check_output_size(std::size_t bytes, const char* advice) {
  const std::int64_t limit = limits().max_output_bytes;
  if (bytes <= static_cast<std::size_t>(limit)) return;
  throw DecodeError("the result is over the limit of " + std::to_string(limit) + " bytes; " +
                    advice + "raise max_output_bytes with feedline.set_limits");
}

}  // namespace feedline
