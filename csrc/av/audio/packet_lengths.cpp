#include "av/audio/packet_lengths.h"

#include <array>

#include "av/audio/audio_frames.h"
#include "core/bytes.h"

namespace feedline::av {
namespace {

constexpr int kLongestOpusPacket = 5760;

// By the header's code for the block size, unless that says that a size follows.
Claim flac_claim(ByteSpan frame) {
  const auto code = static_cast<std::int32_t>(big_endian(frame, 2, 1) >> 4);
  const bool has_sync = big_endian(frame, 0, 2) >> 1 == 0xFFF8 >> 1;
  return has_sync && code != 6 && code != 7 ? Claim{Claim::kShape, code} : Claim{};
}

}  // namespace

int count_opus_samples(ByteSpan packet) {
  constexpr std::array kSilk{480, 960, 1920, 2880};
  const int config = packet[0] >> 3;
  int each = 120 << (config & 3);
  if (config < 16) each = kSilk[config & (config < 12 ? 3 : 1)];
  const int code = packet[0] & 3;
  return each *
         (code == 3 ? static_cast<int>(big_endian(packet, 1, 1) & 63) : std::min(code + 1, 2));
}

Claim mpeg_audio_claim(ByteSpan bytes) {
  constexpr std::uint32_t kSync = 0xFFE00000;
  constexpr std::uint32_t kVersionLayerAndRate = 0x001E0C00;
  const std::uint32_t header = big_endian(bytes, 0, 4);
  const std::uint32_t bit_rate = header >> 12 & 15;
  if ((header & kSync) != kSync || bit_rate == 0 || bit_rate == 15) return {};
  return {Claim::kShape, static_cast<std::int32_t>(header & kVersionLayerAndRate)};
}

PacketLengths::PacketLengths(const StreamHeader& header) : header_(header) {
  const AVCodecParameters& codec = *header.codec;
  if (codec.codec_id == AV_CODEC_ID_VORBIS && codec.extradata_size > 0)
    vorbis_.reset(av_vorbis_parse_init(codec.extradata, codec.extradata_size));
}

Claim PacketLengths::claim_of(const AVPacket& packet, ByteSpan bytes) {
  const AVCodecID codec = header_.codec->codec_id;
  const bool is_first_packet = std::exchange(is_first_, false);
  if (const auto extradata = get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA)) {
    if (header_.format != "ogg") {
      if (!is_first_packet) is_one_stream_ = false;
    } else if (codec == AV_CODEC_ID_VORBIS) {
      vorbis_.reset(av_vorbis_parse_init(extradata->data(), static_cast<int>(extradata->size())));
    }
  }
  switch (codec) {
    case AV_CODEC_ID_MP2:
    case AV_CODEC_ID_MP3:
      return bytes.empty() ? Claim{Claim::kShape} : mpeg_audio_claim(bytes);
    case AV_CODEC_ID_AAC:
    case AV_CODEC_ID_AAC_LATM:
    case AV_CODEC_ID_AC3:
    case AV_CODEC_ID_EAC3:
      return {Claim::kShape};
    case AV_CODEC_ID_OPUS:
      return opus_claim(packet, bytes);
    case AV_CODEC_ID_VORBIS:
      return vorbis_claim(bytes);
    case AV_CODEC_ID_ADPCM_IMA_WAV:
    case AV_CODEC_ID_ADPCM_MS:
    case AV_CODEC_ID_GSM_MS:
      return {Claim::kShape, packet.size};
    case AV_CODEC_ID_FLAC:
      if (!bytes.empty()) return flac_claim(bytes);
      [[fallthrough]];
    case AV_CODEC_ID_AMR_NB:
    case AV_CODEC_ID_AMR_WB:
    case AV_CODEC_ID_ALAC:
    case AV_CODEC_ID_WAVPACK: {
      const bool is_exact = av_cmp_q(header_.time_base, {1, header_.codec->sample_rate}) == 0 &&
                            packet.duration > 0 && packet.duration <= INT32_MAX;
      return is_exact ? Claim{Claim::kShape, static_cast<std::int32_t>(packet.duration)} : Claim{};
    }
    default:
      return is_pcm(codec) ? Claim{Claim::kShape, packet.size} : Claim{};
  }
}

Claim PacketLengths::opus_claim(const AVPacket& packet, ByteSpan bytes) {
  if (has_at(bytes, 0, "OpusHead")) is_one_stream_ = false;
  // In a sample table, only a gap or a join makes a duration differ from the one before.
  const bool is_steady = std::exchange(last_duration_, packet.duration) == packet.duration &&
                         av_cmp_q(header_.time_base, {1, kOpusRate}) == 0;
  if (bytes.empty() && !is_steady) return {};
  const std::int64_t samples = bytes.empty() ? packet.duration : count_opus_samples(bytes);
  if (samples <= 0 || samples > kLongestOpusPacket) return {};
  return {Claim::kSamples, static_cast<std::int32_t>(samples)};
}

Claim PacketLengths::vorbis_claim(ByteSpan bytes) {
  if (!vorbis_ || bytes.empty()) return {};
  int header_kind = 0;
  const int samples = av_vorbis_parse_frame_flags(vorbis_.get(), bytes.data(),
                                                  static_cast<int>(bytes.size()), &header_kind);
  if (header_kind != 0) is_one_stream_ = false;
  return samples > 0 ? Claim{Claim::kSamples, samples} : Claim{};
}

}  // namespace feedline::av
