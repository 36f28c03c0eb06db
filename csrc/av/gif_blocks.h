#pragma once

#include <string>

#include "core/bytes.h"

namespace feedline::av {

// Returns a GIF up to its last frame, properly closed and without the stray bytes between its
// blocks. FFmpeg's versions stop at those, or take what follows the last frame for one more.
//
// Throws DecodeError if the end cuts into a frame, which FFmpeg would pass over or half draw, or if
// enough stray bytes stand together to have been a frame. A file that lacks only its closing marks,
// or the end of a last comment, is whole.
std::string mend_gif_blocks(ByteSpan file);

}  // namespace feedline::av
