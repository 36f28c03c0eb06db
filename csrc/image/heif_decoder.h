#pragma once

#include <libheif/heif.h>

#include "core/handle.h"
#include "core/request.h"

namespace feedline {

using HeifImage = Handle<heif_image, heif_image_release>;

// Throws DecodeError with the library's reason.
void check_heif(const heif_error& error);

// Call it before any other use of libheif.
void prepare_heif();

// heif_decode_image to RGB, with FFmpeg as its HEVC decoder. libheif's usual one, libde265, is
// slower, starts a thread for each tile, prints, and hides damage. The context must use no threads.
HeifImage decode_heif(const heif_image_handle& handle, heif_chroma chroma, Task& task);

}  // namespace feedline
