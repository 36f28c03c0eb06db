#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace feedline {

// The adjustable limits of the native code. `feedline.set_limits` documents them.
struct Limits {
  std::atomic<std::int64_t> max_pixels{std::int64_t{1} << 28};
  std::atomic<std::int64_t> max_jpeg_scans{256};
  std::atomic<std::int64_t> max_output_bytes{std::int64_t{4} << 30};
};

Limits& limits();

// Keeps a row's bytes, and sums of coordinates, well inside an int.
constexpr std::int64_t kMaxSide = std::int64_t{1} << 24;

constexpr int kMaxSampleRate = 1'536'000;
constexpr int kMaxAudioChannels = 64;

// Over a week of video at 30 frames a second, for which the index takes 1 GB.
constexpr std::size_t kMaxFrames = 20'000'000;
void check_frame_count(std::size_t count);

// Throws DecodeError for an empty picture or one past max_pixels. Call it before allocating.
void check_picture_size(std::int64_t width, std::int64_t height);

// FFmpeg takes a still picture as one packet, and counts its bytes in an int. Throws DecodeError.
void check_packet_size(std::size_t bytes, const char* what);

// Throws DecodeError past max_output_bytes. `advice` is another way out, and ends in "or ".
void check_output_size(std::size_t bytes, const char* advice = "");

}  // namespace feedline
