#include "av/audio/audio_file.h"

#include <algorithm>

#include "av/audio/addressed_frames.h"
#include "av/audio/indexed_frames.h"

namespace feedline::av {

AudioFile::AudioFile(const Input& input, Survey survey) {
  const auto open_unless_addressed = [&]() -> Demuxer* {
    if (!demuxer_) demuxer_.emplace(input.reader, input.task, AVMEDIA_TYPE_AUDIO, input.stream);
    return survey == Survey::kPackets && AddressedFrames::suits(demuxer_->header()) ? nullptr
                                                                                    : &*demuxer_;
  };
  // A look at its start spares most such files the search for an index.
  if (!is_sample_addressed(input.reader) || open_unless_addressed() != nullptr) {
    index_ = std::static_pointer_cast<const AudioIndex>(
        find_index(input, AVMEDIA_TYPE_AUDIO, survey, open_unless_addressed,
                   [] { return std::make_unique<AudioIndex>(); }));
  }
  if (index_) {
    frames_ = std::make_unique<IndexedFrames>(input, *index_);
    length_ = index_->timeline.played_length(index_->length);
  } else {
    auto frames = std::make_unique<AddressedFrames>(*demuxer_, input.reader);
    length_ = frames->length();
    frames_ = std::move(frames);
  }
}

std::int64_t AudioFile::length() const {
  if (index_ && !index_->damage.empty()) throw DecodeError(index_->damage);
  return length_;
}

double AudioFile::seconds_at(Moment moment) const {
  return index_ ? index_->timeline.seconds_at(moment, index_->header, index_->packets)
                : moment.time;
}

void AudioFile::read(std::int64_t begin, std::int64_t end, Sound& sound) {
  const Timeline unbroken;
  const auto& segments = (index_ ? index_->timeline : unbroken).segments();
  auto segment = std::ranges::upper_bound(segments, begin, {}, &Timeline::Segment::played) - 1;
  for (; begin < end; ++segment) {
    const std::int64_t shift = segment->decoded - segment->played;
    if (segment + 1 == segments.end()) {
      read_decoded(begin + shift, end + shift, sound);
      return;
    }
    const std::int64_t until = std::min(end, segment[1].played);
    const std::int64_t heard = std::clamp(segment[1].decoded - shift, begin, until);
    const std::int64_t before = sound.length();
    if (heard > begin) read_decoded(begin + shift, heard + shift, sound);
    sound.append_silence(until - begin - (sound.length() - before));
    begin = until;
  }
}

void AudioFile::read_decoded(std::int64_t begin, std::int64_t end, Sound& sound) {
  for (frames_->skip_to(begin, end); const AVFrame* frame = frames_->frame(); frames_->next()) {
    const std::int64_t position = frames_->position();
    const auto from = static_cast<int>(std::max<std::int64_t>(begin - position, 0));
    const auto to =
        static_cast<int>(std::clamp<std::int64_t>(end - position, from, frame->nb_samples));
    sound.append(*frame, from, to - from);
    if (position + frame->nb_samples >= end) break;
  }
}

}  // namespace feedline::av
