#pragma once

#include <optional>

#include "core/source.h"
#include "image/still.h"

namespace feedline {

// A decoder needs all of a file in memory. These look at a large one's header first, and throw
// DecodeError if it is no image. They do nothing with a small one.

// Also throws if the header or the file's size is past a limit.
void check_large_file(Reader& reader, Mode mode);

// Empty unless the header says all that the whole file would.
std::optional<StillInfo> probe_large_file(Reader& reader);

}  // namespace feedline
