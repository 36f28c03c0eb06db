#pragma once

#include <optional>

#include "av/ffmpeg.h"
#include "transform/geometry.h"

namespace feedline::av {

// The first frame that `bytes` code. `failure` starts the message of a DecodeError.
// `checked_size` is the picture's, if the caller has held that to max_pixels.
Frame decode_still(AVCodecID codec, ByteSpan bytes, const char* failure,
                   std::optional<Size> checked_size = std::nullopt);

}  // namespace feedline::av
