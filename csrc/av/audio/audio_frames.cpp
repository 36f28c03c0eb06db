#include "av/audio/audio_frames.h"

#include <algorithm>

#include "av/audio/flac_crc.h"
#include "core/error.h"
#include "core/limits.h"

namespace feedline::av {

AudioFrames::AudioFrames(const StreamHeader& header, std::int64_t limit)
    : header_(header), limit_(limit) {
  open_decoder();
}

void AudioFrames::open_decoder() {
  decoder_ = header_.make_decoder();
  if (const auto extradata = std::exchange(next_extradata_, std::nullopt)) {
    av_freep(static_cast<void*>(&decoder_->extradata));
    decoder_->extradata = static_cast<std::uint8_t*>(
        allocated(av_mallocz(extradata->size() + AV_INPUT_BUFFER_PADDING_SIZE)));
    decoder_->extradata_size = static_cast<int>(extradata->size());
    std::ranges::copy(*extradata, decoder_->extradata);
  }
  const bool is_opus = decoder_->codec_id == AV_CODEC_ID_OPUS;
  if (is_opus) decoder_->flags2 |= AV_CODEC_FLAG2_SKIP_MANUAL;
  // Old encoders wrote wrong checksums, and a cut stream starts without its bit reservoir.
  if (decoder_->codec_id == AV_CODEC_ID_MP3) decoder_->err_recognition = 0;
  if (decoder_->codec_id == AV_CODEC_ID_FLAC) decoder_->request_sample_fmt = AV_SAMPLE_FMT_S32P;
  check(avcodec_open2(decoder_.get(), nullptr, nullptr), "cannot start the audio decoder");
  if (is_opus) opus_trimmer_.emplace(decoder_->delay);
}

void AudioFrames::start() {
  if (!receive()) throw DecodeError("the audio stream has no samples");
  sample_rate_ = frame_->sample_rate;
  channels_ = frame_->ch_layout.nb_channels;
  if (sample_rate_ < 1 || sample_rate_ > kMaxSampleRate || channels_ < 1 ||
      channels_ > kMaxAudioChannels) {
    throw DecodeError("audio of " + std::to_string(channels_) + " channels at " +
                      std::to_string(sample_rate_) + " Hz is past the limits of " +
                      std::to_string(kMaxAudioChannels) + " channels and " +
                      std::to_string(kMaxSampleRate) + " Hz");
  }
}

void AudioFrames::next() {
  position_ += frame_->nb_samples;
  ended_ = !receive();
  if (ended_) return on_end();
  if (frame_->sample_rate != sample_rate_)
    throw DecodeError("the sample rate changes within the audio");
}

void AudioFrames::skip_to(std::int64_t begin, std::int64_t end) {
  if (!ended_) approach(begin, end);
  while (!ended_ && position_ + frame_->nb_samples <= begin) next();
}

bool AudioFrames::receive() {
  while (true) {
    const int status = avcodec_receive_frame(decoder_.get(), frame_.get());
    if (status >= 0 && opus_trimmer_) opus_trimmer_->trim_frame(*frame_, header_.time_base);
    if (status == AVERROR_EOF) {
      if (!next_extradata_) return false;
      open_decoder();
    } else if (status == AVERROR(EAGAIN)) {
      const AVPacket* packet = next_packet();
      if (packet != nullptr && decoder_->codec_id == AV_CODEC_ID_FLAC) {
        // FFmpeg judges the rest, because it knows where a frame ends and a tag after it begins.
        decoder_->err_recognition =
            AV_EF_EXPLODE | (flac_frame_is_whole(bytes_of(*packet)) ? 0 : AV_EF_CRCCHECK);
      }
      if (avcodec_send_packet(decoder_.get(), packet) >= 0) {
        if (packet != nullptr && opus_trimmer_) opus_trimmer_->add_packet(*packet);
        continue;
      }
      if (packet == nullptr) throw_damaged();
      on_refused_packet();
    } else if (status < 0 || frame_->decode_error_flags != 0) {
      throw_damaged();
    } else if (frame_->nb_samples > 0 && position_ < limit_) {
      frame_->nb_samples =
          static_cast<int>(std::min<std::int64_t>(frame_->nb_samples, limit_ - position_));
      return true;
    }
  }
}

void AudioFrames::throw_damaged() const {
  throw DecodeError("the audio is truncated or damaged near sample " + std::to_string(position_));
}

}  // namespace feedline::av
