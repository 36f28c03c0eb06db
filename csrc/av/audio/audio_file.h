#pragma once

#include <memory>
#include <optional>

#include "av/audio/audio_frames.h"
#include "av/audio/audio_index.h"
#include "av/audio/sound.h"

namespace feedline::av {

// An audio stream as a player plays it, for one read. Positions count from its first sample.
class AudioFile {
 public:
  AudioFile(const Input& input, Survey survey);

  const StreamHeader& header() const { return index_ ? index_->header : demuxer_->header(); }
  int sample_rate() const { return frames_->sample_rate(); }
  int channels() const { return frames_->channels(); }
  // Up to any damage.
  std::int64_t readable_length() const { return length_; }
  // Throws DecodeError if it is known to be damaged.
  std::int64_t length() const;
  // Of the first sample, on the file's clock.
  double start_time() const { return index_ ? index_->first_time : 0; }
  // In seconds from the first sample.
  double seconds_at(Moment moment) const;

  // Appends those of samples [begin, end) that there are, with silence in gaps.
  void read(std::int64_t begin, std::int64_t end, Sound& sound);

 private:
  void read_decoded(std::int64_t begin, std::int64_t end, Sound& sound);

  std::optional<Demuxer> demuxer_;
  std::shared_ptr<const AudioIndex> index_;
  std::unique_ptr<AudioFrames> frames_;
  std::int64_t length_ = 0;
};

}  // namespace feedline::av
