#include "av/audio/opus_trimmer.h"

#include <algorithm>

#include "av/audio/packet_lengths.h"
#include "av/audio/packet_trim.h"

namespace feedline::av {

void OpusTrimmer::add_packet(const AVPacket& packet) {
  const std::int64_t begin = last_packet_.end;
  const std::int64_t end = begin + count_opus_samples(bytes_of(packet));
  last_packet_ = {begin, end};
  PacketTrim trim = get_trim(packet);
  if (begin == 0 && trim.start_count == 0) trim.start_count = pre_skip_;
  if ((packet.flags & AV_PKT_FLAG_DISCARD) != 0) trim.end_count = end - begin;
  if (trim.start_count > 0) discarded_ranges_.push_back({begin, begin + trim.start_count});
  if (trim.end_count > 0) discarded_ranges_.push_back({std::max(begin, end - trim.end_count), end});
}

void OpusTrimmer::trim_frame(AVFrame& frame, AVRational time_base) {
  const std::int64_t frame_begin = received_count_;
  const std::int64_t frame_end = received_count_ += frame.nb_samples;
  if (discarded_ranges_.empty()) return;
  check(av_frame_make_writable(&frame), "cannot trim the audio");
  frame.nb_samples = 0;
  std::int64_t position = frame_begin;
  const auto keep_until = [&](std::int64_t end) {
    if (end <= position) return;
    if (frame.nb_samples == 0 && frame.pts != AV_NOPTS_VALUE) {
      frame.pts = av_sat_add64(
          frame.pts, av_rescale_q(position - last_packet_.begin, {1, kOpusRate}, time_base));
    }
    const auto sample_count = static_cast<int>(end - position);
    av_samples_copy(frame.extended_data, frame.extended_data, frame.nb_samples,
                    static_cast<int>(position - frame_begin), sample_count,
                    frame.ch_layout.nb_channels, static_cast<AVSampleFormat>(frame.format));
    frame.nb_samples += sample_count;
  };
  for (const SampleRange& range : discarded_ranges_) {
    keep_until(std::min(range.begin, frame_end));
    position = std::max(position, range.end);
  }
  keep_until(frame_end);
  std::erase_if(discarded_ranges_,
                [&](const SampleRange& range) { return range.end <= frame_end; });
}

}  // namespace feedline::av
