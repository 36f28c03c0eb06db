#pragma once

#include <string>

#include "av/video/picture.h"

namespace feedline::av {

// Version 1 is a record (core/record.h): the width and height as i32; a u8 that is 0 for RGB, 1 for
// YUV and 2 for YUV of full range; the matrix's weights of red and blue as f64; and for each of the
// three planes, a grey JPEG as a list of bytes. Colour planes may be smaller than the frame.
std::string encode_proxy_frame(const Picture& picture, Size size);
Picture decode_proxy_frame(ByteSpan bytes);

}  // namespace feedline::av
