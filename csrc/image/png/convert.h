#pragma once

#include "image/png/header.h"
#include "image/png/rows.h"

namespace feedline::png {

// Whether unfiltered rows are what `mode` asks for already.
bool is_stored_as(const Header& header, Mode mode);

// Writes `region` of the unfiltered rows in `mode`, without gaps. It must start at a whole byte.
void convert(const Header& header, const Rows& rows, Rect region, Mode mode, std::uint8_t* out,
             Task& task);

}  // namespace feedline::png
