#pragma once

#include <memory>

#include "image/still.h"

namespace feedline {

bool is_netpbm(ByteSpan bytes);
bool is_tiff(ByteSpan bytes);

// One for each format, called once its signature has matched.
std::unique_ptr<Still> open_avif(ByteSpan bytes);
std::unique_ptr<Still> open_bmp(ByteSpan bytes);
std::unique_ptr<Still> open_gif(ByteSpan bytes);
std::unique_ptr<Still> open_heif(ByteSpan bytes);
std::unique_ptr<Still> open_jpeg(ByteSpan bytes);
std::unique_ptr<Still> open_jpeg2000(ByteSpan bytes);
std::unique_ptr<Still> open_netpbm(ByteSpan bytes);
std::unique_ptr<Still> open_png(ByteSpan bytes);
std::unique_ptr<Still> open_tiff(ByteSpan bytes);
std::unique_ptr<Still> open_webp(ByteSpan bytes);

}  // namespace feedline
