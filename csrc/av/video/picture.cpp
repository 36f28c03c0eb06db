#include "av/video/picture.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/error.h"

namespace feedline::av {
namespace {

bool is_planar_yuv(const AVPixFmtDescriptor& format) {
  constexpr std::uint64_t kOther = AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_BE | AV_PIX_FMT_FLAG_FLOAT;
  return (format.flags & kOther) == 0 && format.nb_components >= 3 && format.comp[1].plane == 1 &&
         format.comp[2].plane == 2 && format.comp[0].shift == 0;
}

YuvMatrix matrix_of(const AVFrame& frame, const AVPixFmtDescriptor& format) {
  const bool full =
      frame.color_range == AVCOL_RANGE_JPEG || std::string_view(format.name).starts_with("yuvj");
  switch (frame.colorspace) {
    case AVCOL_SPC_BT709:
      return {0.2126, 0.0722, full};
    case AVCOL_SPC_BT2020_NCL:
    case AVCOL_SPC_BT2020_CL:
      return {0.2627, 0.0593, full};
    case AVCOL_SPC_SMPTE240M:
      return {0.212, 0.087, full};
    case AVCOL_SPC_FCC:
      return {0.30, 0.11, full};
    case AVCOL_SPC_YCGCO:
    case AVCOL_SPC_ICTCP:
      throw DecodeError(std::string("the colour space ") + av_color_space_name(frame.colorspace) +
                        " is not supported");
    default:  // BT.601, which is also what FFmpeg assumes for an untagged video
      return {0.299, 0.114, full};
  }
}

const AVPixFmtDescriptor& format_of(const AVFrame& frame) {
  return *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
}

Size plane_size(const AVFrame& frame, int plane) {
  if (plane == 0) return {frame.width, frame.height};
  return {AV_CEIL_RSHIFT(frame.width, format_of(frame).log2_chroma_w),
          AV_CEIL_RSHIFT(frame.height, format_of(frame).log2_chroma_h)};
}

Picture yuv_picture(const AVFrame& frame, const AVPixFmtDescriptor& format) {
  Picture picture{.size = {frame.width, frame.height}, .matrix = matrix_of(frame, format)};
  for (int c = 0; c < 3; ++c) {
    Pixels plane{frame.data[c], frame.linesize[c], plane_size(frame, c), 1};
    if (format.comp[c].depth > 8) {
      plane = picture.reduced.emplace_back(to_eight_bits(plane, format.comp[c].depth)).plane(0);
    }
    plane.x.step = c == 0 ? 1 : 1 << format.log2_chroma_w;
    plane.y.step = c == 0 ? 1 : 1 << format.log2_chroma_h;
    picture.planes.push_back(plane);
  }
  return picture;
}

// For the rare formats: grey, palettes, packed pixels and RGB.
Picture converted_picture(const AVFrame& frame) {
  const Handle<SwsContext, sws_freeContext> scaler(sws_getContext(
      frame.width, frame.height, static_cast<AVPixelFormat>(frame.format), frame.width,
      frame.height, AV_PIX_FMT_RGB24, SWS_POINT | SWS_ACCURATE_RND, nullptr, nullptr, nullptr));
  if (scaler == nullptr) throw DecodeError("the video's pixel format is not supported");
  if (frame.color_range != AVCOL_RANGE_UNSPECIFIED) {
    const int* matrix = sws_getCoefficients(frame.colorspace);
    sws_setColorspaceDetails(scaler.get(), matrix,
                             static_cast<int>(frame.color_range == AVCOL_RANGE_JPEG), matrix, 1, 0,
                             1 << 16, 1 << 16);
  }
  const int stride = FFALIGN(frame.width * 3, 64) + 64;
  Picture picture{.size = {frame.width, frame.height}};
  std::uint8_t* rgb = picture.storage.emplace_back(std::size_t{1} * stride * frame.height).data();
  const std::array<std::uint8_t*, 4> planes{rgb};
  const std::array<int, 4> strides{stride};
  check(sws_scale(scaler.get(), frame.data, frame.linesize, 0, frame.height, planes.data(),
                  strides.data()),
        "cannot convert a frame");
  picture.planes.push_back({rgb, stride, picture.size, 3});
  return picture;
}

// Some decoders give a grey video as YUV.
template <typename Sample>
bool has_no_colour(const AVFrame& frame, int depth) {
  for (const int plane : {1, 2}) {
    const Size size = plane_size(frame, plane);
    for (std::ptrdiff_t y = 0; y < size.height; ++y) {
      const auto* row =
          reinterpret_cast<const Sample*>(frame.data[plane] + y * frame.linesize[plane]);
      if (std::count(row, row + size.width, 1 << (depth - 1)) != size.width) return false;
    }
  }
  return true;
}

bool is_grey(const AVFrame& frame, const AVPixFmtDescriptor& format) {
  const int depth = format.comp[0].depth;
  if (!is_planar_yuv(format)) {
    return std::string_view(format.name).starts_with("gray") && depth <= 16;
  }
  return depth > 8 ? has_no_colour<std::uint16_t>(frame, depth)
                   : has_no_colour<std::uint8_t>(frame, depth);
}

// Cropping and resizing come first, so that only the result's pixels are converted.
Planes render_picture(const Picture& picture, const View& view) {
  Planes result(view.size(), picture.bands().count, picture.bands().dtype);
  for (int c = 0; const Pixels& plane : picture.planes) render(view, plane, result, c++);
  if (picture.matrix) yuv_to_rgb(result, *picture.matrix);
  return result;
}

}  // namespace

Picture colour_picture(const AVFrame& frame) {
  const AVPixFmtDescriptor& format = format_of(frame);
  return is_planar_yuv(format) ? yuv_picture(frame, format) : converted_picture(frame);
}

Picture stored_picture(const AVFrame& frame) {
  const AVPixFmtDescriptor& format = format_of(frame);
  if (!is_grey(frame, format)) {
    throw std::invalid_argument(
        std::string("mode='unchanged' is for grey video of up to 16 bits, ") + "and this is " +
        format.name + " with colour or floats");
  }
  Picture picture{.size = {frame.width, frame.height}};
  Pixels plane{frame.data[0], frame.linesize[0], picture.size};
  if (format.comp[0].depth > 8) plane.dtype = Dtype::kUint16;
  if ((format.flags & AV_PIX_FMT_FLAG_BE) != 0) {
    const std::ptrdiff_t row = std::ptrdiff_t{2} * frame.width;
    std::uint8_t* swapped = picture.storage.emplace_back(row * frame.height).data();
    for (int y = 0; y < frame.height; ++y)
      swab(plane.data + y * plane.stride, swapped + y * row, row);
    plane.data = swapped;
    plane.stride = row;
  }
  picture.planes.push_back(plane);
  return picture;
}

void write_picture(const Picture& picture, Size size, const Plan& plan, std::uint8_t* out) {
  if (picture.size == size) return plan.finish(render_picture(picture, plan.view()), out);
  View to_size = View::whole(picture.size);
  to_size.resize(size, plan.keeps_values() ? Filter::kNearest : Filter::kBilinear);
  const Planes whole = render_picture(picture, to_size);
  Planes planes(plan.view().size(), whole.channels(), whole.dtype());
  for (int c = 0; c < whole.channels(); ++c) render(plan.view(), whole.plane(c), planes, c);
  plan.finish(std::move(planes), out);
}

}  // namespace feedline::av
