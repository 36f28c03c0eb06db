#pragma once

#include <cstdint>
#include <memory>

#include "core/buffer.h"
#include "core/request.h"
#include "transform/geometry.h"
#include "transform/pixels.h"

namespace feedline {

// kIndex is for masks: a palette's indices or a grey picture's levels, never converted.
// kUnchanged is every band in its stored type.
enum class Mode : std::uint8_t { kRgb, kGrey, kRgba, kIndex, kUnchanged };

// Not for kUnchanged, which depends on the file.
constexpr int channel_count(Mode mode) {
  if (mode == Mode::kRgb) return 3;
  return mode == Mode::kRgba ? 4 : 1;
}

constexpr int kMaxBands = 1024;

// Throws DecodeError past kMaxBands.
void check_band_count(int count);

struct StillInfo {
  const char* format = "";  // as Pillow names it
  Size stored;
  Orientation orientation;
  Bands bands;  // as kUnchanged gives them

  Bands bands_in(Mode mode) const {
    if (mode != Mode::kUnchanged) return {channel_count(mode)};
    check_band_count(bands.count);
    return bands;
  }
};

// `pixels` points into `storage`.
struct DecodedRegion {
  Pixels pixels;
  Buffer storage;
};

// One picture whose header has been read. It decodes once, in the stored orientation.
// Opening allocates nothing that grows with the picture; the caller checks the pixel limit.
class Still {
 public:
  virtual ~Still() = default;
  virtual StillInfo info() const = 0;

  // Throws DecodeError if a file of `bytes` with this header is more than the decoder can take.
  virtual void check_encoded_size(std::int64_t /*bytes*/) const {}

  // Writes exactly height * width pixels of info().bands_in(mode), interleaved.
  virtual void decode(Mode mode, std::uint8_t* out, Task& task) = 0;

  // The largest factor, up to `allowed`, by which decode_region can shrink the picture.
  virtual int shrink_within(int /*allowed*/) const { return 1; }

  // Decodes at least `region`, which is in full-size pixels. By default that is everything.
  virtual DecodedRegion decode_region(Mode mode, Rect region, int shrink, Task& task);
};

// Throws DecodeError unless a file that starts so could be an image.
void check_still_signature(ByteSpan start);

// Tells the format by content. `bytes` must outlive the result. Throws DecodeError.
std::unique_ptr<Still> open_still(ByteSpan bytes);

}  // namespace feedline
