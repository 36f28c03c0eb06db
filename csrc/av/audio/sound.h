#pragma once

#include <vector>

#include "av/ffmpeg.h"
#include "core/request.h"

namespace feedline::av {

// Float samples, one run for each channel, that can grow.
class Sound {
 public:
  explicit Sound(int channels) : channels_(channels) {}

  int channels() const { return channels_; }
  std::int64_t length() const { return end_ - begin_; }
  float* channel(int index) const { return storage_.as<float>() + index * capacity_ + begin_; }

  // Throws DecodeError past max_output_bytes. New samples are not initialised.
  void resize(std::int64_t length);
  void reserve(std::int64_t length);
  void drop_front(std::int64_t count) { begin_ += std::min(count, length()); }
  void append_silence(std::int64_t count);
  // Appends `count` of the frame's samples from `first` on, mixed to our number of channels.
  void append(const AVFrame& frame, int first, int count);

  Sound resampled(int from_rate, int to_rate, Task& task) const;
  // As (channels, samples) float32.
  void write(Task& task, int output) const;

 private:
  int channels_;
  Buffer storage_;
  std::int64_t capacity_ = 0;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

}  // namespace feedline::av
