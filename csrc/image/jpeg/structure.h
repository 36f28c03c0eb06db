#pragma once

#include "core/buffer.h"

namespace feedline::jpeg {

// True if the file is complete, and libjpeg accepts all of its markers, tables and scan headers.
// Damage within the coded data is then only a warning, so a lenient reader such as Pillow gives
// pixels and no error. It costs a few hundredths of a decode. In doubt it says false.
bool has_sound_structure(ByteSpan file);

}  // namespace feedline::jpeg
