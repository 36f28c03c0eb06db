#pragma once

#include <cstdint>
#include <optional>

#include "av/audio/opus_trimmer.h"
#include "av/stream_header.h"
#include "core/error.h"

namespace feedline::av {

// There are other samples than the header or the packets say.
struct Miscounted : DecodeError {
  Miscounted() : DecodeError("the audio reads differently the second time") {}
};

// One pass of a decoder over the packets that a subclass gives it. Positions count the samples that
// decoding all the stream puts out.
class AudioFrames {
 public:
  AudioFrames(const AudioFrames&) = delete;
  AudioFrames& operator=(const AudioFrames&) = delete;
  virtual ~AudioFrames() = default;

  int sample_rate() const { return sample_rate_; }
  int channels() const { return channels_; }

  // The current frame, or null at the end, and the position of its first sample.
  const AVFrame* frame() const { return ended_ ? nullptr : frame_.get(); }
  std::int64_t position() const { return position_; }
  void next();
  // Goes on to the frame that holds `begin`, or to the end, decoding as little as is safe. All up
  // to `end` is about to be read.
  void skip_to(std::int64_t begin, std::int64_t end);

 protected:
  // Nothing is played past `limit`.
  explicit AudioFrames(const StreamHeader& header, std::int64_t limit = INT64_MAX);
  // Decodes the first frame, which alone can be trusted for the rate and the channels.
  void start();
  bool receive();
  void flush() { avcodec_flush_buffers(decoder_.get()); }
  // For next_packet(), before it returns null at the end of an Ogg link. The decoder is drained and
  // replaced by one with `extradata`, which must stay valid, and next_packet() is called again.
  void schedule_decoder_restart(ByteSpan extradata) { next_extradata_ = extradata; }
  [[noreturn]] void throw_damaged() const;

  // Null at the end. All earlier frames are out by now, and it may move the position.
  virtual const AVPacket* next_packet() = 0;
  virtual void on_refused_packet() { throw_damaged(); }
  virtual void on_end() {}
  virtual void approach(std::int64_t /*begin*/, std::int64_t /*end*/) {}

  Frame frame_ = make_frame();
  std::int64_t position_ = 0;

 private:
  void open_decoder();

  const StreamHeader& header_;
  CodecContext decoder_;
  std::optional<ByteSpan> next_extradata_;
  std::optional<OpusTrimmer> opus_trimmer_;
  std::int64_t limit_;
  int sample_rate_ = 0;
  int channels_ = 0;
  bool ended_ = false;
};

inline bool is_pcm(AVCodecID codec) {
  return codec >= AV_CODEC_ID_PCM_S16LE && codec < AV_CODEC_ID_ADPCM_IMA_QT;
}

}  // namespace feedline::av
