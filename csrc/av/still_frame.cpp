#include "av/still_frame.h"

namespace feedline::av {

Frame decode_still(AVCodecID codec, ByteSpan bytes, const char* failure,
                   std::optional<Size> checked_size) {
  const CodecContext decoder = make_decoder(codec);
  decoder->flags |= AV_CODEC_FLAG_UNALIGNED;  // or a crop on the left is only roughly applied
  if (checked_size) {
    // FFmpeg counts the padding of rows too, and would refuse a picture just within the limit.
    constexpr std::int64_t kRowPadding = 128;
    decoder->max_pixels = (checked_size->width + kRowPadding) * checked_size->height;
  }
  Frame frame = make_frame();
  check(avcodec_open2(decoder.get(), nullptr, nullptr), failure);
  check(avcodec_send_packet(decoder.get(), make_packet(bytes).get()), failure);
  check(avcodec_send_packet(decoder.get(), nullptr), failure);
  check(avcodec_receive_frame(decoder.get(), frame.get()), failure);
  return frame;
}

}  // namespace feedline::av
