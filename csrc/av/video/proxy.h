#pragma once

#include <memory>

#include "av/video/picture.h"
#include "av/video/video_file.h"

namespace feedline::av {

// Small copies of a video's frames that are cheap to decode, made as they are first needed. A frame
// that cannot be stored is encoded and decoded all the same, so the store never changes a result.
//
// In version 1, an entry of the store is a record with a list of bytes (proxy_frame.h) for each of
// kChunkFrames consecutive frames.
struct Proxy {
  static constexpr int kChunkFrames = 16;

  // Calls `take` for each of `frames`, which are sorted and distinct, in order.
  void read(VideoFile& file, std::span<const int> frames,
            const std::function<void(int frame, const Picture&)>& take) const;

  std::shared_ptr<DiskCache> store;
  int short_side;
};

}  // namespace feedline::av
