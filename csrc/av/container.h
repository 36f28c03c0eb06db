#pragma once

#include "core/source.h"

namespace feedline::av {

// From the packet table chunk of a CAF file, in samples per channel.
struct CafFrameCounts {
  std::int64_t valid_count;
  std::int64_t priming_count;
  std::int64_t remainder_count;
};

// What a look at a file's outer structure tells, before FFmpeg opens it.
struct Container {
  const char* demuxer = nullptr;  // null if FFmpeg must find out
  // An MP4 or MOV whose header lists every sample.
  bool has_sample_table = false;
  std::optional<CafFrameCounts> caf_frame_counts;
  // Where the tags after the audio begin, if it may have any.
  std::optional<std::int64_t> end;
  // What FFmpeg reads in the place of a GIF.
  std::optional<std::string> mended;
};

// Throws DecodeError for a file that is empty, or shorter than it says: FFmpeg would take that for
// a shorter recording. Of a remote source it requires the header.
Container inspect_container(Reader& reader);

bool is_mp4(Reader& reader);
// Whether it starts like a format in which audio can be found by its sample number.
bool is_sample_addressed(Reader& reader);

}  // namespace feedline::av
