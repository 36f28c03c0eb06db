#include "av/audio/audio_request.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "av/audio/audio_file.h"
#include "av/container.h"

namespace feedline::av {
namespace {

// Beyond any recording, yet safe to multiply by a ratio of rates.
constexpr std::int64_t kEndless = std::int64_t{1} << 40;
// A header may lie, so it is believed only for a few minutes' worth of samples.
constexpr std::int64_t kMostBelieved = 1 << 23;

std::int64_t to_samples(double seconds, int rate) {
  const auto most = static_cast<double>(kEndless);
  return std::llround(std::clamp(seconds * rate, -most, most));
}

// Samples [first, first + count) of the whole sound in `format`, or those of them that there are.
Sound read_window(AudioFile& file, Task& task, SoundFormat format, std::int64_t first,
                  std::int64_t count) {
  const int from_rate = file.sample_rate();
  const int to_rate = format.sample_rate.value_or(from_rate);
  // The two rates' samples coincide once a period. Starting there, with a margin for the filter,
  // gives the samples that resampling everything would.
  const std::int64_t from_period = from_rate / std::gcd(from_rate, to_rate);
  const std::int64_t to_period = to_rate / std::gcd(from_rate, to_rate);
  const std::int64_t margin = from_rate == to_rate ? 0 : 64 * (1 + to_rate / from_rate);
  const std::int64_t periods = std::max<std::int64_t>(first - margin, 0) / to_period;
  const std::int64_t begin = periods * from_period;
  const std::int64_t end = (first + count + margin + to_period - 1) / to_period * from_period;

  Sound sound(format.channels.value_or(file.channels()));
  sound.reserve(
      std::clamp<std::int64_t>(std::min(file.readable_length(), end) - begin, 0, kMostBelieved));
  file.read(begin, end, sound);
  if (from_rate != to_rate) sound = sound.resampled(from_rate, to_rate, task);
  sound.drop_front(first - periods * to_period);
  sound.resize(std::min(sound.length(), count));
  return sound;
}

void write_number(Task& task, int output, std::int64_t number) {
  *reinterpret_cast<std::int64_t*>(task.claim(output, {Dtype::kInt64, {}})) = number;
}

template <typename Read>
void with_file(const Input& input, const Read& read) {
  try {
    AudioFile file(input, Survey::kPackets);
    read(file);
  } catch (const Miscounted&) {
    AudioFile file(input, Survey::kDecoding);
    read(file);
  }
}

}  // namespace

std::vector<Output> AudioRequest::outputs() const {
  Output sound{.padded_axis = 1};
  if (duration_ && format_.sample_rate && format_.channels) {
    sound.known = {Dtype::kFloat32,
                   {*format_.channels, to_samples(*duration_, *format_.sample_rate)}};
  }
  return {sound, {}, {}};
}

void AudioRequest::run(Reader& reader, Random& random, Task& task) const {
  with_file({reader, task, format_.stream, cache_.get()}, [&](AudioFile& file) {
    const int rate = format_.sample_rate.value_or(file.sample_rate());
    const std::int64_t count = duration_ ? to_samples(*duration_, rate) : kEndless;
    std::int64_t first = to_samples(start_.value_or(0), rate);
    if (!start_) {
      const std::int64_t whole =
          av_rescale_rnd(file.length(), rate, file.sample_rate(), AV_ROUND_UP);
      first = Random(random).below(std::max<std::int64_t>(whole - count, 0) + 1);
    }
    Sound sound = read_window(file, task, format_, first, count);
    const std::int64_t length = sound.length();
    if (length == 0 && count > 0) {
      throw std::out_of_range(
          "start is " + std::to_string(start_.value_or(0)) + " s, but the audio lasts " +
          std::to_string(static_cast<double>(file.length()) / file.sample_rate()) + " s");
    }
    if (duration_) sound.append_silence(count - length);
    sound.write(task, 0);
    write_number(task, 1, length);
    write_number(task, 2, rate);
  });
}

// Only where the header gives the length. A second scan of any other file costs more than a copy.
void AudioRequest::measure(Reader& reader, Random& /*random*/, Task& task) const {
  if (!is_sample_addressed(reader)) return;
  with_file({reader, task, format_.stream, cache_.get()}, [&](const AudioFile& file) {
    const int rate = format_.sample_rate.value_or(file.sample_rate());
    const std::int64_t whole =
        av_rescale_rnd(file.readable_length(), rate, file.sample_rate(), AV_ROUND_UP);
    const std::int64_t count =
        duration_ ? to_samples(*duration_, rate) : whole - to_samples(start_.value_or(0), rate);
    if (count <= 0 || count > kMostBelieved) return;
    write_number(task, 1, count);
    write_number(task, 2, rate);
    task.claim(0, {Dtype::kFloat32, {format_.channels.value_or(file.channels()), count}});
  });
}

void write_sound_at(const Input& input, SoundFormat format, Moment moment, double seconds,
                    int output) {
  with_file(input, [&](AudioFile& file) {
    const int rate = format.sample_rate.value_or(file.sample_rate());
    const std::int64_t count = to_samples(seconds, rate);
    const std::int64_t first = to_samples(file.seconds_at(moment), rate);
    const std::int64_t early = std::clamp<std::int64_t>(-first, 0, count);
    const Sound heard =
        read_window(file, input.task, format, std::max<std::int64_t>(first, 0), count - early);
    Sound sound(heard.channels());
    sound.append_silence(count);
    for (int c = 0; c < sound.channels(); ++c)
      std::copy_n(heard.channel(c), heard.length(), sound.channel(c) + early);
    sound.write(input.task, output);
    write_number(input.task, output + 1, rate);
  });
}

AudioInfo probe_audio(const Input& input) {
  AudioInfo info;
  with_file(input, [&](const AudioFile& file) {
    info = {file.sample_rate(),  file.channels(),
            file.length(),       avcodec_get_name(file.header().codec->codec_id),
            file.header().index, file.start_time()};
  });
  return info;
}

}  // namespace feedline::av
