#include "av/video/bitstream.h"

#include "core/bytes.h"

namespace feedline::av {
namespace {

ByteSpan extradata(const AVCodecParameters& codec) {
  return {codec.extradata, static_cast<std::size_t>(codec.extradata_size)};
}

// Whether `test` holds for the first two bytes of every unit. Units are preceded by their length,
// in `length_bytes` bytes, or if that is zero, by a start code.
template <typename Test>
bool all_units(ByteSpan packet, int length_bytes, const Test& test) {
  constexpr std::string_view kStartCode("\0\0\1", 3);
  std::size_t at = 0;
  bool found = false;
  while (at < packet.size()) {
    std::size_t length = 0;
    if (length_bytes > 0) {
      length = big_endian(packet, at, length_bytes);
      at += length_bytes;
      if (length == 0) return false;
    } else {
      at = as_text(packet).find(kStartCode, at);
      if (at == std::string_view::npos) break;
      at += kStartCode.size();
    }
    if (!test(big_endian(packet, at, 2))) return false;
    found = true;
    at += length;
  }
  return found && (length_bytes == 0 || at == packet.size());
}

// Types of H.264 unit.
constexpr std::uint32_t kSlice = 1;
constexpr std::uint32_t kIdrSlice = 5;

int h264_length_bytes(ByteSpan config) {
  return config.size() > 4 && config[0] == 1 ? (config[4] & 3) + 1 : 0;
}

bool is_disposable_h264(ByteSpan config, ByteSpan packet) {
  constexpr int kSei = 6;
  constexpr int kDelimiter = 9;
  constexpr int kFiller = 12;
  return all_units(packet, h264_length_bytes(config), [](std::uint32_t header) {
    const std::uint32_t type = header >> 8 & 31;
    const bool is_reference = (header >> 13 & 3) != 0;
    return (type == kSlice && !is_reference) || type == kSei || type == kDelimiter ||
           type == kFiller;
  });
}

// A "non-reference" picture may still serve a higher temporal layer, so only the top one counts.
bool is_disposable_hevc(ByteSpan config, ByteSpan packet) {
  constexpr int kLastNonReference = 14;
  constexpr int kDelimiter = 35;
  constexpr int kFiller = 38;
  constexpr int kSuffixSei = 40;
  if (config.size() < 23 || config[0] != 1) return false;
  const std::uint32_t layers = config[21] >> 3 & 7;
  return all_units(packet, (config[21] & 3) + 1, [&](std::uint32_t header) {
    const std::uint32_t type = header >> 9 & 63;
    if (type <= kLastNonReference) return type % 2 == 0 && (header & 7) == layers;
    return type == kDelimiter || (type >= kFiller && type <= kSuffixSei);
  });
}

bool is_hidden_vp9(ByteSpan packet) {
  if ((packet.back() & 0xE0) == 0xC0) return false;  // a superframe ends with a shown frame
  const bool has_reserved_bit = (packet[0] & 0x30) == 0x30;
  const int flags = packet[0] << (has_reserved_bit ? 1 : 0);
  const bool shows_existing = (flags & 8) != 0;
  return !shows_existing && (flags & 2) == 0;
}

}  // namespace

bool is_disposable(const AVCodecParameters& codec, ByteSpan packet) {
  if (codec.codec_id == AV_CODEC_ID_H264) return is_disposable_h264(extradata(codec), packet);
  return codec.codec_id == AV_CODEC_ID_HEVC && is_disposable_hevc(extradata(codec), packet);
}

bool is_h264_without_idr(const AVCodecParameters& codec, ByteSpan packet) {
  return codec.codec_id == AV_CODEC_ID_H264 &&
         all_units(packet, h264_length_bytes(extradata(codec)),
                   [](std::uint32_t header) { return (header >> 8 & 31) != kIdrSlice; });
}

bool is_predicted_h264(const AVCodecParameters& codec, ByteSpan start) {
  if (codec.codec_id != AV_CODEC_ID_H264) return false;
  bool is_predicted = false;
  all_units(start, h264_length_bytes(extradata(codec)), [&](std::uint32_t header) {
    const std::uint32_t type = header >> 8 & 31;
    // The first macroblock's number, zero, then slice type 2 or 7, as Exp-Golomb codes.
    const bool is_intra = (header & 0xF0) == 0xB0 || (header & 0xFF) == 0x88;
    is_predicted = type == kSlice && !is_intra;
    return type != kSlice && type != kIdrSlice;
  });
  return is_predicted;
}

bool is_hidden(const AVCodecParameters& codec, ByteSpan packet) {
  if (packet.empty()) return false;
  if (codec.codec_id == AV_CODEC_ID_VP8) return (packet[0] & 0x10) == 0;
  return codec.codec_id == AV_CODEC_ID_VP9 && is_hidden_vp9(packet);
}

bool needs_first_packet(const AVCodecParameters& codec) {
  constexpr std::uint32_t kHigh444 = 244;  // old x264 wrote it wrongly, and names its version once
  if (codec.codec_id == AV_CODEC_ID_MPEG4) return true;  // so do DivX and Xvid
  return codec.codec_id == AV_CODEC_ID_H264 && big_endian(extradata(codec), 1, 1) == kHigh444;
}

}  // namespace feedline::av
