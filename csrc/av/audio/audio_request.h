#pragma once

#include <optional>
#include <string>

#include "av/audio/timeline.h"
#include "av/index_store.h"

namespace feedline::av {

// What is not set stays as the file has it.
struct SoundFormat {
  std::optional<int> sample_rate;
  std::optional<int> channels;
  std::optional<int> stream;
};

// Outputs: the sound, padded with silence to `duration` if there is one, its real length, and its
// sample rate.
class AudioRequest final : public Request {
 public:
  // Without a `start`, it is random.
  AudioRequest(SoundFormat format, std::optional<double> start, std::optional<double> duration,
               std::shared_ptr<DiskCache> cache = nullptr)
      : format_(format), start_(start), duration_(duration), cache_(std::move(cache)) {}

  std::vector<Output> outputs() const override;
  void run(Reader& reader, Random& random, Task& task) const override;
  void measure(Reader& reader, Random& random, Task& task) const override;

 private:
  SoundFormat format_;
  std::optional<double> start_;
  std::optional<double> duration_;
  std::shared_ptr<DiskCache> cache_;
};

// Writes the sound to `output`, and its rate to the next. Where the file has none, it is silent.
void write_sound_at(const Input& input, SoundFormat format, Moment moment, double seconds,
                    int output);

struct AudioInfo {
  int sample_rate;
  int channels;
  std::int64_t samples;
  std::string codec;
  int stream;
  double start_time;
};

AudioInfo probe_audio(const Input& input);

}  // namespace feedline::av
