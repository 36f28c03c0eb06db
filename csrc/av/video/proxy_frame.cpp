#include "av/video/proxy_frame.h"

#include "core/limits.h"
#include "core/record.h"
#include "image/jpeg/plane.h"

namespace feedline::av {
namespace {

// An error in U or V counts about twice in RGB.
constexpr int kLumaStep = 8;
constexpr int kChromaStep = 5;
constexpr int kMostJpegSide = 65500;

// Colour is halved only where the video has little more of it than that.
int plane_side(int side, int samples) { return 4 * samples < 3 * side ? (side + 1) / 2 : side; }

}  // namespace

std::string encode_proxy_frame(const Picture& picture, Size size) {
  if (std::max(size.width, size.height) > kMostJpegSide) {
    throw DecodeError("a proxy's frame of " + describe(size) + " has a side over the limit of " +
                      std::to_string(kMostJpegSide) + " pixels");
  }
  const YuvMatrix matrix = picture.matrix.value_or(YuvMatrix{});
  RecordWriter record;
  record.put(size);
  record.put(static_cast<std::uint8_t>(picture.matrix ? 1 + int{matrix.full_range} : 0));
  record.put(matrix.red_weight);
  record.put(matrix.blue_weight);
  for (const Pixels& plane : picture.planes) {
    const bool is_chroma = &plane != &picture.planes.front();
    const Size to = is_chroma ? Size{plane_side(size.width, plane.size.width),
                                     plane_side(size.height, plane.size.height)}
                              : size;
    View view = View::whole(picture.size);
    view.resize(to, Filter::kBicubic);
    Planes resized(to, plane.channels);
    render(view, plane, resized);
    for (int c = 0; c < plane.channels; ++c)
      record.put_list(jpeg::encode_plane(resized.plane(c), is_chroma ? kChromaStep : kLumaStep));
  }
  return std::string(as_text(record.bytes()));
}

Picture decode_proxy_frame(ByteSpan bytes) {
  RecordReader record(bytes);
  Picture picture{.size = record.get<Size>()};
  check_picture_size(picture.size.width, picture.size.height);
  const auto kind = record.get<std::uint8_t>();
  const YuvMatrix matrix{record.get<double>(), record.get<double>(), kind == 2};
  if (kind != 0) picture.matrix = matrix;
  for (int c = 0; c < 3; ++c) {
    auto [plane, storage] = jpeg::decode_plane(record.get_bytes(), picture.size);
    plane.x.step = 1.0 * picture.size.width / plane.size.width;
    plane.y.step = 1.0 * picture.size.height / plane.size.height;
    picture.planes.push_back(plane);
    picture.storage.push_back(std::move(storage));
  }
  return picture;
}

}  // namespace feedline::av
