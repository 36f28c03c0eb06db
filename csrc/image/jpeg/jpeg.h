#pragma once

#include <memory>

#include "image/still.h"

namespace feedline::jpeg {

enum class Entropy : std::uint8_t { kLibrary, kOwn, kOwnWithCheckpoints };

// Whatever our entropy decoder finds irregular is decoded again by the library's.
std::unique_ptr<Still> open(ByteSpan bytes, Entropy entropy);

const char* library_version();

void use_own_huffman(bool enabled);
// False if it is turned off, or failed its check against this build of the library.
bool uses_own_huffman();

}  // namespace feedline::jpeg
