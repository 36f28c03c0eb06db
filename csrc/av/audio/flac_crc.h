#pragma once

#include "core/buffer.h"

namespace feedline::av {

// Whether a FLAC frame matches the CRC-16 that ends it. FFmpeg's own check goes a byte at a time
// and takes a tenth of a decode.
bool flac_frame_is_whole(ByteSpan frame);

}  // namespace feedline::av
