#include "av/audio/sound.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "core/error.h"
#include "core/limits.h"
#include "transform/kernels/vectorised.h"

namespace feedline::av {
namespace {

using Resampler = Handle<SwrContext, swr_free>;

// Writes, or with `add` adds, every `step`-th sample times `weight`, on a scale of -1 to 1.
template <typename Sample, int kStep>
inline void scale_samples(const Sample* in, std::ptrdiff_t step, int count, float weight, bool add,
                          float* __restrict out) {
  constexpr float kZero = std::is_unsigned_v<Sample> ? 128 : 0;
  if constexpr (std::is_integral_v<Sample>)
    weight /= static_cast<float>(1ULL << (8 * sizeof(Sample) - 1));
  const auto at = [&](int i) {
    return (static_cast<float>(in[i * (kStep > 0 ? kStep : step)]) - kZero) * weight;
  };
  if (add) {
    for (int i = 0; i < count; ++i) out[i] += at(i);
  } else {
    for (int i = 0; i < count; ++i) out[i] = at(i);
  }
}

template <typename Sample>
inline void read_as(const AVFrame& frame, int channel, int first, int count, float weight, bool add,
                    float* out) {
  const bool planar = av_sample_fmt_is_planar(static_cast<AVSampleFormat>(frame.format)) != 0;
  const std::ptrdiff_t step = planar ? 1 : frame.ch_layout.nb_channels;
  const Sample* in = reinterpret_cast<const Sample*>(frame.extended_data[planar ? channel : 0]) +
                     first * step + (planar ? 0 : channel);
  if (step == 1) return scale_samples<Sample, 1>(in, step, count, weight, add, out);
  if (step == 2) return scale_samples<Sample, 2>(in, step, count, weight, add, out);
  scale_samples<Sample, 0>(in, step, count, weight, add, out);
}

FEEDLINE_VECTORISED void read_channel(const AVFrame& frame, int channel, int first, int count,
                                      float weight, bool add, float* out) {
  switch (av_get_packed_sample_fmt(static_cast<AVSampleFormat>(frame.format))) {
    case AV_SAMPLE_FMT_U8:
      return read_as<std::uint8_t>(frame, channel, first, count, weight, add, out);
    case AV_SAMPLE_FMT_S16:
      return read_as<std::int16_t>(frame, channel, first, count, weight, add, out);
    case AV_SAMPLE_FMT_S32:
      return read_as<std::int32_t>(frame, channel, first, count, weight, add, out);
    case AV_SAMPLE_FMT_S64:
      return read_as<std::int64_t>(frame, channel, first, count, weight, add, out);
    case AV_SAMPLE_FMT_DBL:
      return read_as<double>(frame, channel, first, count, weight, add, out);
    default:
      return read_as<float>(frame, channel, first, count, weight, add, out);
  }
}

// Row by output channel. Mono is the mean of all, and mono goes to all; the rest is FFmpeg's.
std::vector<double> mixing_matrix(const AVChannelLayout& layout, int outputs) {
  const int inputs = layout.nb_channels;
  std::vector<double> matrix(std::size_t{1} * inputs * outputs, 1.0 / inputs);
  if (inputs == 1 || outputs == 1) return matrix;
  AVChannelLayout from = layout;
  AVChannelLayout to{};
  if (from.order != AV_CHANNEL_ORDER_NATIVE) av_channel_layout_default(&from, inputs);
  av_channel_layout_default(&to, outputs);
  // FFmpeg writes a square of its largest number of channels, whatever the layouts.
  std::vector<double> square(std::size_t{kMaxAudioChannels} * kMaxAudioChannels);
  if (inputs > kMaxAudioChannels ||
      swr_build_matrix2(&from, &to, M_SQRT1_2, M_SQRT1_2, 0, 1, 1, square.data(), kMaxAudioChannels,
                        AV_MATRIX_ENCODING_NONE, nullptr) < 0) {
    throw std::invalid_argument("cannot mix " + std::to_string(inputs) + " channels to " +
                                std::to_string(outputs));
  }
  for (std::ptrdiff_t row = 0; row < outputs; ++row)
    std::copy_n(&square[row * kMaxAudioChannels], inputs, &matrix[row * inputs]);
  return matrix;
}

// Building the filters costs as much as resampling seconds of sound, and a context that is set up
// again with the same rates keeps them.
SwrContext& mono_resampler(int from_rate, int to_rate) {
  thread_local const Resampler resampler(allocated(swr_alloc()));
  SwrContext* context = resampler.get();
  AVChannelLayout mono{};
  av_channel_layout_default(&mono, 1);
  av_opt_set_chlayout(context, "in_chlayout", &mono, 0);
  av_opt_set_chlayout(context, "out_chlayout", &mono, 0);
  av_opt_set_sample_fmt(context, "in_sample_fmt", AV_SAMPLE_FMT_FLTP, 0);
  av_opt_set_sample_fmt(context, "out_sample_fmt", AV_SAMPLE_FMT_FLTP, 0);
  av_opt_set_int(context, "in_sample_rate", from_rate, 0);
  av_opt_set_int(context, "out_sample_rate", to_rate, 0);
  check(swr_init(context), "cannot resample between these rates");
  return *context;
}

}  // namespace

void Sound::reserve(std::int64_t length) {
  if (begin_ + length <= capacity_ && capacity_ > 0) return;
  const std::size_t channel_bytes = ArraySpec{Dtype::kFloat32, {length}}.bytes();
  check_output_size(ArraySpec{Dtype::kFloat32, {channels_, length}}.bytes(),
                    "decode a window with start and duration, or ");
  const auto capacity = std::max<std::int64_t>(
      {static_cast<std::int64_t>(channel_bytes / sizeof(float)), 2 * capacity_, 1 << 16});
  Buffer larger(capacity * channels_ * sizeof(float));
  for (int c = 0; c < channels_ && capacity_ > 0; ++c)
    std::copy_n(channel(c), this->length(), larger.as<float>() + c * capacity);
  storage_ = std::move(larger);
  capacity_ = capacity;
  end_ -= std::exchange(begin_, 0);
}

void Sound::resize(std::int64_t length) {
  reserve(length);
  end_ = begin_ + length;
}

void Sound::append_silence(std::int64_t count) {
  const std::int64_t start = length();
  resize(start + count);
  for (int c = 0; c < channels_; ++c) std::fill_n(channel(c) + start, count, 0.0F);
}

void Sound::append(const AVFrame& frame, int first, int count) {
  const std::int64_t start = length();
  resize(start + count);
  const int inputs = frame.ch_layout.nb_channels;
  if (inputs == channels_) {
    for (int c = 0; c < inputs; ++c)
      read_channel(frame, c, first, count, 1, false, channel(c) + start);
    return;
  }
  const std::vector<double> matrix = mixing_matrix(frame.ch_layout, channels_);
  for (int c = 0; c < channels_; ++c) {
    for (int input = 0; input < inputs; ++input) {
      const auto weight = static_cast<float>(matrix[c * inputs + input]);
      read_channel(frame, input, first, count, weight, input > 0, channel(c) + start);
    }
  }
}

Sound Sound::resampled(int from_rate, int to_rate, Task& task) const {
  constexpr std::int64_t kBlock = 1 << 15;
  Sound result(channels_);
  result.resize(av_rescale_rnd(length(), to_rate, from_rate, AV_ROUND_UP));
  for (int c = 0; c < channels_; ++c) {
    SwrContext& resampler = mono_resampler(from_rate, to_rate);
    std::int64_t written = 0;
    for (std::int64_t read = 0; written < result.length();) {
      task.check_cancelled();
      const auto count = static_cast<int>(std::min(kBlock, length() - read));
      const auto* in = reinterpret_cast<const std::uint8_t*>(channel(c) + read);
      auto* out = reinterpret_cast<std::uint8_t*>(result.channel(c) + written);
      const auto room =
          static_cast<int>(std::min<std::int64_t>(result.length() - written, 1 << 28));
      const int made = check(swr_convert(&resampler, &out, room, count > 0 ? &in : nullptr, count),
                             "cannot resample");
      if (count == 0 && made == 0) break;
      read += count;
      written += made;
    }
    std::fill(result.channel(c) + written, result.channel(c) + result.length(), 0.0F);
  }
  return result;
}

void Sound::write(Task& task, int output) const {
  auto* out =
      reinterpret_cast<float*>(task.claim(output, {Dtype::kFloat32, {channels_, length()}}));
  for (int c = 0; c < channels_; ++c) std::copy_n(channel(c), length(), out + c * length());
}

}  // namespace feedline::av
