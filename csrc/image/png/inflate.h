#pragma once

#include "image/png/rows.h"

namespace feedline::png {

// Fills `rows`, still filtered, from the IDAT chunks with which `chunks` starts. Returns false
// unless all is regular: whole chunks, right checksums, known filters, and exactly `height` rows.
bool try_inflating(ByteSpan chunks, const Rows& rows, int height);

}  // namespace feedline::png
