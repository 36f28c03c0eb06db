#include "av/ffmpeg.h"

#include <algorithm>
#include <array>
#include <climits>

#include "core/error.h"
#include "core/limits.h"

namespace feedline::av {

Packet make_packet(ByteSpan bytes) {
  check_packet_size(bytes.size(), "the picture's data");
  Packet packet = make_packet();
  check(av_new_packet(packet.get(), static_cast<int>(bytes.size())), "cannot hold the data");
  std::ranges::copy(bytes, packet->data);
  return packet;
}

int check(int status, const char* what) {
  if (status >= 0) return status;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> reason{};
  av_strerror(status, reason.data(), reason.size());
  throw DecodeError(std::string(what) + ": " + reason.data());
}

CodecContext make_decoder(AVCodecID codec) {
  silence();
  // FFmpeg's own AV1 decoder works only with a GPU.
  const AVCodec* decoder = codec == AV_CODEC_ID_AV1 ? avcodec_find_decoder_by_name("libdav1d")
                                                    : avcodec_find_decoder(codec);
  if (decoder == nullptr) {
    throw DecodeError(std::string("this build has no decoder for ") + avcodec_get_name(codec));
  }
  CodecContext context(allocated(avcodec_alloc_context3(decoder)));
  context->thread_count = 1;
  context->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
  context->max_pixels = std::min<std::int64_t>(limits().max_pixels, INT_MAX);
  return context;
}

void silence() { [[maybe_unused]] static const bool done = (av_log_set_level(AV_LOG_QUIET), true); }

}  // namespace feedline::av
