#include "image/heif_decoder.h"

#include <libheif/heif_plugin.h>

#include <array>
#include <cstring>
#include <exception>
#include <string>

#include "av/still_frame.h"
#include "core/bytes.h"
#include "core/error.h"

namespace feedline {
namespace {

constexpr const char* kFailure = "cannot decode the HEIF";
constexpr heif_error kOk{heif_error_Ok, heif_suberror_Unspecified, "Success"};

// One call of decode_heif. Other users of libheif in the process have none, and keep their decoder.
struct Call {
  Task& task;
  std::exception_ptr failure;
};
thread_local Call* present_call = nullptr;

void end_call(Call* /*call*/) { present_call = nullptr; }

// Exceptions must not pass through the library.
template <typename Work>
heif_error guarded(const Work& work) noexcept {
  try {
    work();
    return kOk;
  } catch (...) {
    present_call->failure = std::current_exception();
    return {heif_error_Decoder_plugin_error, heif_suberror_Unspecified, "HEVC decoding failed"};
  }
}

// libheif puts its length before each unit, and FFmpeg wants a start code.
void append_units(ByteSpan units, std::string& stream) {
  while (!units.empty()) {
    const std::size_t length = big_endian(units, 0, 4);
    if (4 + length > units.size()) throw DecodeError(std::string(kFailure) + ": it is damaged");
    stream.append("\0\0\0\1", 4).append(as_text(units.subspan(4, length)));
    units = units.subspan(4 + length);
  }
}

// The container's description of the colours, if it has one, replaces this.
void describe_colours(const AVFrame& frame, heif_image* image) {
  const Handle<heif_color_profile_nclx, heif_nclx_color_profile_free> colours(
      allocated(heif_nclx_color_profile_alloc()));
  // Both libraries number these as H.273 does. An unknown one is set to "unspecified".
  heif_nclx_color_profile_set_color_primaries(colours.get(), frame.color_primaries);
  heif_nclx_color_profile_set_transfer_characteristics(colours.get(), frame.color_trc);
  heif_nclx_color_profile_set_matrix_coefficients(colours.get(), frame.colorspace);
  colours->full_range_flag = frame.color_range == AVCOL_RANGE_JPEG ? 1 : 0;
  check_heif(heif_image_set_nclx_color_profile(image, colours.get()));
}

HeifImage to_heif(const AVFrame& frame) {
  const AVPixFmtDescriptor& format = *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  const bool is_grey = format.nb_components < 3;
  constexpr std::array kChromas{heif_chroma_444, heif_chroma_422, heif_chroma_420};
  heif_image* created = nullptr;
  check_heif(heif_image_create(
      frame.width, frame.height, is_grey ? heif_colorspace_monochrome : heif_colorspace_YCbCr,
      is_grey ? heif_chroma_monochrome : kChromas.at(format.log2_chroma_w + format.log2_chroma_h),
      &created));
  HeifImage image(created);
  const int depth = format.comp[0].depth;
  for (int plane = 0; plane < (is_grey ? 1 : 3); ++plane) {
    const auto channel = static_cast<heif_channel>(heif_channel_Y + plane);
    const int width = AV_CEIL_RSHIFT(frame.width, plane > 0 ? format.log2_chroma_w : 0);
    const int height = AV_CEIL_RSHIFT(frame.height, plane > 0 ? format.log2_chroma_h : 0);
    check_heif(heif_image_add_plane(created, channel, width, height, depth));
    int stride = 0;
    std::uint8_t* rows = heif_image_get_plane(created, channel, &stride);
    av_image_copy_plane(rows, stride, frame.data[plane], frame.linesize[plane],
                        width * (depth > 8 ? 2 : 1), height);
  }
  describe_colours(frame, created);
  return image;
}

// A decoder's whole state is the stream that it has been given.
std::string& stream_of(void* decoder) { return *static_cast<std::string*>(decoder); }

heif_decoder_plugin make_plugin() {
  heif_decoder_plugin plugin{};
  plugin.plugin_api_version = 3;
  plugin.id_name = "feedline";
  plugin.get_plugin_name = [] { return "FFmpeg, for feedline"; };
  plugin.does_support_format = [](heif_compression_format format) {
    return present_call != nullptr && format == heif_compression_HEVC ? 10'000 : 0;
  };
  plugin.new_decoder = [](void** decoder) { return guarded([&] { *decoder = new std::string; }); };
  plugin.free_decoder = [](void* decoder) { delete &stream_of(decoder); };
  plugin.set_strict_decoding = [](void* /*decoder*/, int /*flag*/) {};
  plugin.push_data = [](void* decoder, const void* data, std::size_t size) {
    return guarded(
        [&] { append_units({static_cast<const std::uint8_t*>(data), size}, stream_of(decoder)); });
  };
  plugin.decode_image = [](void* decoder, heif_image** image) {
    return guarded([&] {
      present_call->task.check_cancelled();
      const ByteSpan stream = as_bytes(stream_of(decoder));
      *image = to_heif(*av::decode_still(AV_CODEC_ID_HEVC, stream, kFailure)).release();
    });
  };
#if LIBHEIF_HAVE_VERSION(1, 21, 0)
  // These versions ask for the calls that sequences need, even of a still image's decoder.
  static const heif_decoder_plugin still = plugin;
  plugin.plugin_api_version = 5;
  plugin.minimum_required_libheif_version = LIBHEIF_MAKE_VERSION(1, 21, 0);
  plugin.does_support_format2 = [](const heif_decoder_plugin_compressed_format_description* coded) {
    return still.does_support_format(coded->format);
  };
  plugin.new_decoder2 = [](void** decoder, const heif_decoder_plugin_options* /*options*/) {
    return still.new_decoder(decoder);
  };
  plugin.push_data2 = [](void* decoder, const void* data, std::size_t size, std::uintptr_t) {
    return still.push_data(decoder, data, size);
  };
  plugin.flush_data = [](void* /*decoder*/) { return kOk; };
  plugin.decode_next_image = [](void* decoder, heif_image** image, const heif_security_limits*) {
    return still.decode_image(decoder, image);
  };
#endif
  return plugin;
}

}  // namespace

void check_heif(const heif_error& error) {
  if (error.code == heif_error_Ok) return;
  const std::string_view reason = error.message != nullptr ? error.message : "it is damaged";
  throw DecodeError(std::string(kFailure) + ": " +
                    std::string(reason.substr(0, reason.find('\n'))));
}

void prepare_heif() {
  static const heif_decoder_plugin plugin = make_plugin();
  [[maybe_unused]] static const bool done = [] {
    heif_context_free(heif_context_alloc());  // the first one sets the library up
    check_heif(heif_register_decoder_plugin(&plugin));
    return true;
  }();
}

HeifImage decode_heif(const heif_image_handle& handle, heif_chroma chroma, Task& task) {
  const Handle<heif_decoding_options, heif_decoding_options_free> options(
      allocated(heif_decoding_options_alloc()));
  options->convert_hdr_to_8bit = chroma <= heif_chroma_interleaved_RGBA ? 1 : 0;
  Call call{task};
  present_call = &call;
  const Handle<Call, end_call> ends(&call);
  heif_image* decoded = nullptr;
  const heif_error error =
      heif_decode_image(&handle, &decoded, heif_colorspace_RGB, chroma, options.get());
  HeifImage image(decoded);
  if (call.failure) std::rethrow_exception(call.failure);
  check_heif(error);
  // Newer versions leave a tile that they cannot read blank, and only warn.
  heif_error warning{};
  if (heif_image_get_decoding_warnings(decoded, 0, &warning, 1) > 0) check_heif(warning);
  return image;
}

}  // namespace feedline
