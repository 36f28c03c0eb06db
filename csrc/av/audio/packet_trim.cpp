#include "av/audio/packet_trim.h"

#include <algorithm>

#include "av/audio/packet_lengths.h"
#include "av/ogg_links.h"
#include "av/peek.h"

namespace feedline::av {
namespace {

// Two little-endian 32-bit counts, then two reason codes.
std::string serialize_trim(PacketTrim trim) {
  RecordWriter record;
  for (const std::int64_t count : {trim.start_count, trim.end_count})
    record.put(static_cast<std::int32_t>(std::clamp<std::int64_t>(count, 0, INT32_MAX)));
  record.put(std::uint16_t{0});
  return std::string(as_text(record.bytes()));
}

PacketTrim parse_trim(ByteSpan bytes) {
  const auto parse_count = [&](std::size_t offset) {
    return std::max(static_cast<std::int32_t>(little_endian(bytes, offset, 4)), 0);
  };
  return {parse_count(0), parse_count(4)};
}

// Replaces any existing side data of this type.
void set_trim(AVPacket& packet, PacketTrim trim) {
  const std::string bytes = serialize_trim(trim);
  std::ranges::copy(
      bytes, allocated(av_packet_new_side_data(&packet, AV_PKT_DATA_SKIP_SAMPLES, bytes.size())));
}

}  // namespace

PacketTrim get_trim(const AVPacket& packet) {
  return parse_trim(get_side_data(packet, AV_PKT_DATA_SKIP_SAMPLES).value_or(ByteSpan()));
}

void TrimNormalizer::normalize_packet(AVPacket& packet, PacketTable::Entry& entry) {
  const AVCodecID codec = header_.codec->codec_id;
  const bool is_first_packet = packets_.size() == 0;
  const bool starts_link =
      is_first_packet || get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA).has_value();
  const PacketTrim original = get_trim(packet);
  PacketTrim trim = original;
  if (header_.format.starts_with("mov")) {
    // FFmpeg 9 trims the end to the edit list, which is rounded and can cut real samples.
    trim.end_count = 0;
    // The start is in units of the track's timescale, which may be the Opus encoder's input rate.
    if (codec == AV_CODEC_ID_OPUS)
      trim.start_count = av_rescale_q(trim.start_count, header_.time_base, {1, kOpusRate});
  } else if (header_.format.starts_with("matroska")) {
    if (is_first_packet && header_.codec->initial_padding > 0)
      trim.start_count = compute_matroska_delay();
  } else if (container_.caf_frame_counts) {
    // AudioIndex::limit removes the padding. FFmpeg 9 would trim ALAC's short last frame again.
    trim = {is_first_packet ? container_.caf_frame_counts->priming_count : 0, 0};
    if (is_first_packet && packet.pts == 0) timestamp_shift_ = -trim.start_count;
  } else if (header_.format == "ogg" && codec == AV_CODEC_ID_VORBIS) {
    // If a link's audio is in one page, FFmpeg counts the first packet, which gives no samples.
    if (starts_link)
      timestamp_shift_ = is_last_ogg_page(reader_, packet.pos) ? -packet.duration : 0;
    trim.end_count = std::max<std::int64_t>(trim.end_count + timestamp_shift_, 0);
  } else if (header_.format == "ogg" && codec == AV_CODEC_ID_FLAC) {
    align_first_ogg_page(packet, starts_link);
  }
  if (trim != original) set_trim(packet, trim);
  if (entry.pts != AV_NOPTS_VALUE) entry.pts = av_sat_add64(entry.pts, timestamp_shift_);
  if (entry.dts != AV_NOPTS_VALUE) entry.dts = av_sat_add64(entry.dts, timestamp_shift_);
}

// FFmpeg counts the timestamps of FLAC's first page from 0, and takes the following ones from the
// granule position. In a link that starts later than 0, the difference would be played as a gap.
void TrimNormalizer::align_first_ogg_page(const AVPacket& packet, bool starts_link) {
  if (starts_link) {
    link_start_ = packets_.size();
    first_page_offset_ = packet.pos;
  } else if (first_page_offset_ >= 0 && packet.pts > expected_pts_) {
    const std::int64_t shift = av_sat_sub64(packet.pts, expected_pts_);
    for (PacketTable::Entry& entry : std::span(packets_.entries).subspan(link_start_))
      entry.dts = entry.pts = av_sat_add64(entry.pts, shift);
    first_page_offset_ = -1;
  }
  if (packet.pos != first_page_offset_ || packet.pts == AV_NOPTS_VALUE || packet.duration <= 0)
    first_page_offset_ = -1;
  expected_pts_ = av_sat_add64(packet.pts, packet.duration);
}

// FFmpeg 5.1 ignores CodecDelay, and FFmpeg 9 lets it override the decoder's own delay.
std::int64_t TrimNormalizer::compute_matroska_delay() const {
  constexpr std::size_t kPreSkipOffset = 10;  // in OpusHead
  const AVCodecParameters& codec = *header_.codec;
  // The decoder drops the first packet's samples, whatever their number.
  if (codec.codec_id == AV_CODEC_ID_VORBIS) return 0;
  if (codec.codec_id != AV_CODEC_ID_OPUS) return codec.initial_padding;
  // FFmpeg 5.1's muxer writes a CodecDelay that is too short for input rates below 48 kHz.
  return std::max<std::int64_t>(
      codec.initial_padding,
      little_endian(ByteSpan(codec.extradata, codec.extradata_size), kPreSkipOffset, 2));
}

void TrimNormalizer::trim_last_packet(Task& task) {
  if (!header_.format.starts_with("mov") || header_.codec->codec_id != AV_CODEC_ID_OPUS ||
      packets_.size() == 0 || !packets_.is_in_place) {
    return;
  }
  const int last_index = packets_.size() - 1;
  const std::int64_t offset = packets_[last_index].offset;
  // FFmpeg 5.1 derives the last packet's duration from the rounded edit list, or from its contents.
  Demuxer unedited(reader_, task, AVMEDIA_TYPE_AUDIO, header_.index, EditList::kIgnore);
  std::int64_t duration = unedited.get_last_sample_duration(offset);
  if (duration == 0 && !container_.has_sample_table) {
    // In a file with a segment index, fragments enter the sample table only when they are read.
    for (const Packet packet = make_packet(); unedited.read(*packet);) continue;
    duration = unedited.get_last_sample_duration(offset);
  }
  const std::int64_t sample_count = av_rescale_q(duration, header_.time_base, {1, kOpusRate});
  const std::int64_t padding_count = count_opus_samples(peek<2>(reader_, offset)) - sample_count;
  if (sample_count <= 0 || padding_count <= 0) return;
  auto side_data = std::ranges::find_if(packets_.side_data, [&](const auto& candidate) {
    return candidate.packet == last_index && candidate.type == AV_PKT_DATA_SKIP_SAMPLES;
  });
  if (side_data == packets_.side_data.end())
    side_data = packets_.side_data.insert(side_data, {last_index, AV_PKT_DATA_SKIP_SAMPLES, {}});
  side_data->bytes =
      serialize_trim({parse_trim(as_bytes(side_data->bytes)).start_count, padding_count});
}

}  // namespace feedline::av
