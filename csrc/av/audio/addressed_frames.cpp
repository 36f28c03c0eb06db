#include "av/audio/addressed_frames.h"

#include <algorithm>
#include <array>

#include "core/bytes.h"

namespace feedline::av {

namespace {

// FFmpeg would play whatever follows a SPHERE file's samples.
std::int64_t limit_of(const StreamHeader& header) {
  return header.format == "nistsphere" ? header.duration.value_or(INT64_MAX) : INT64_MAX;
}

// By the shortest block and the largest frame that its header gives, if it does.
bool is_too_large_for_one_flac(const AVCodecParameters& codec, std::int64_t length,
                               std::int64_t bytes) {
  const ByteSpan info(codec.extradata, codec.extradata_size);
  const std::int64_t block = big_endian(info, 0, 2);
  const std::int64_t frame = big_endian(info, 7, 3);
  return block > 0 && frame > 0 && bytes / frame > length / block + 1;
}

}  // namespace

bool AddressedFrames::suits(const StreamHeader& header) {
  constexpr std::array<std::string_view, 4> kPlain{"w64", "aiff", "au", "nistsphere"};
  if (header.format == "flac") return header.duration.has_value();
  if (!is_pcm(header.codec->codec_id)) return false;
  if (header.format == "wav") return header.duration || header.codec->block_align > 0;
  return header.duration && std::ranges::find(kPlain, header.format) != kPlain.end();
}

AddressedFrames::AddressedFrames(Demuxer& demuxer, Reader& reader)
    : AudioFrames(demuxer.header(), limit_of(demuxer.header())),
      demuxer_(demuxer),
      reader_(reader) {
  start();
  const StreamHeader& header = demuxer.header();
  // A WAV that states no length, or one past its end that was found harmless, runs to its end.
  length_ = header.duration ? av_rescale_q(*header.duration, header.time_base, {1, sample_rate()})
                            : (demuxer.size() - packet_->pos) / header.codec->block_align;
  if (header.format == "flac" &&
      is_too_large_for_one_flac(*header.codec, length_, demuxer.size() - packet_->pos)) {
    throw Miscounted();
  }
}

const AVPacket* AddressedFrames::next_packet() {
  if (!demuxer_.read(*packet_)) return nullptr;
  if (length_ > 0 && position_ >= length_ && demuxer_.header().format == "flac") throw Miscounted();
  return packet_.get();
}

void AddressedFrames::on_end() {
  if (position_ < length_) throw_damaged();
}

void AddressedFrames::approach(std::int64_t begin, std::int64_t end) {
  if (begin - position_ > sample_rate()) seek(std::min(begin, length_ - 1));
  // FLAC's rate varies, and its parser looks ahead.
  constexpr double kMargin = 1.1;
  constexpr std::int64_t kAhead = 128 << 10;
  const double share = static_cast<double>(std::min(end, length_) - position_) /
                       static_cast<double>(std::max<std::int64_t>(length_, 1));
  reader_.require(std::max<std::int64_t>(packet_->pos, 0),
                  std::llround(kMargin * share * static_cast<double>(demuxer_.size())) + kAhead);
}

// A search near the end of a FLAC can fail or overshoot, so it is tried again from further back.
void AddressedFrames::seek(std::int64_t target) {
  const AVRational time_base = demuxer_.header().time_base;
  for (std::int64_t back = 0; back / 4 <= target; back = 4 * back + sample_rate()) {
    const std::int64_t aim = std::max<std::int64_t>(target - back, 0);
    if (!demuxer_.seek(av_rescale_q(aim, {1, sample_rate()}, time_base))) continue;
    flush();
    if (!receive() || frame_->pts == AV_NOPTS_VALUE) continue;
    position_ = av_rescale_q(frame_->pts, time_base, {1, sample_rate()});
    if (position_ <= target) return;
  }
  position_ = target;
  throw_damaged();
}

}  // namespace feedline::av
