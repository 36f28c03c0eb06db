#include "av/video/video_file.h"

#include <algorithm>
#include <array>

#include "core/work_group.h"

namespace feedline::av {
namespace {

// Some 10 ms of decoding. Less is not worth waking a thread.
constexpr std::int64_t kPixelsPerShare = 6'000'000;
constexpr int kSharesPerThread = 4;

}  // namespace

std::optional<Size> VideoFile::stated_size() const {
  const AVCodecParameters& codec = *index_->header.codec;
  if (codec.width <= 0 || codec.height <= 0) return std::nullopt;
  return Size{codec.width, codec.height};
}

Size VideoFile::first_frame_size() const {
  Size size;
  VideoFile file(input_, index_);
  file.decode_carefully(
      std::array{0}, [&](int, const AVFrame& frame, Task&) { size = {frame.width, frame.height}; });
  return size;
}

void VideoFile::decode(std::span<const int> frames, const Take& take) {
  const int threads = threads_for(frames);
  if (threads > 1 || keeps_place_) {
    try {
      return decode_quickly(frames, threads, take);
    } catch (const DecodeError&) {
      // The careful way judges all damage, so that neither threads nor earlier reads matter.
      playback_.reset();
    } catch (...) {
      playback_.reset();
      throw;
    }
  }
  decode_carefully(frames, take);
}

std::vector<VideoFile::Stretch> VideoFile::stretches_for(std::span<const int> frames) const {
  std::vector<Stretch> stretches;
  for (const int frame : frames) {
    const int start = index_->start_for(frame);
    const int packet = index_->packet_of[frame];
    if (stretches.empty() || start > stretches.back().last + 1)
      stretches.push_back({start, packet});
    stretches.back().last = std::max(stretches.back().last, packet);
  }
  return stretches;
}

int VideoFile::threads_for(std::span<const int> frames) const {
  if (frames.size() < 2 || !input_.reader.allows_threads()) return 1;
  const int most = input_.task.threads();
  return most > 1 && pixels_in(frames) >= 2 * kPixelsPerShare ? most : 1;
}

std::int64_t VideoFile::pixels_in(std::span<const int> frames) const {
  const Size size = stated_size().value_or(Size{1280, 720});
  std::int64_t packets = 0;
  for (const auto& [first, last] : stretches_for(frames)) packets += last - first + 1;
  return packets * std::min(std::int64_t{size.width} * size.height, 2 * kPixelsPerShare);
}

// The first `count` of them, and those after that need the same keyframe as the last.
std::size_t VideoFile::with_same_keyframe(std::span<const int> frames, std::size_t count) const {
  const int start = index_->start_for(frames[count - 1]);
  while (count < frames.size() && index_->start_for(frames[count]) == start) ++count;
  return count;
}

// Divides them where they need different keyframes.
std::vector<std::span<const int>> VideoFile::shares_of(std::span<const int> frames,
                                                       int threads) const {
  const auto count = std::clamp<std::int64_t>(pixels_in(frames) / kPixelsPerShare, 1,
                                              threads > 1 ? threads * kSharesPerThread : 1);
  const std::size_t least = std::max<std::size_t>(frames.size() / count, 1);
  std::vector<std::span<const int>> shares;
  while (!frames.empty()) {
    const std::size_t size = with_same_keyframe(frames, std::min(least, frames.size()));
    shares.push_back(frames.first(size));
    frames = frames.subspan(size);
  }
  return shares;
}

// Threads take shares of the frames, and where there are too few shares, what `take` does. FFmpeg's
// own threads are not used, since with them its H.264 decoder may not report all damage.
void VideoFile::decode_quickly(std::span<const int> frames, int threads, const Take& take) {
  if (!keeps_place_) {
    Packets packets(input_.reader, input_.task, index_->header, index_->packets);
    for (const auto& [first, last] : stretches_for(frames)) packets.require(first, last);
  } else if (!playback_) {
    playback_ = std::make_unique<Playback>(input_, index_);
  }
  const auto shares = shares_of(frames, threads);
  // The group is destroyed first, since its work uses the rest.
  std::function<Run::Take(Task&)> take_from;
  WorkGroup group(input_.task, threads);
  take_from = [&](Task& task) -> Run::Take {
    return [&](int frame, const AVFrame& picture) {
      if (threads == 1) return take(frame, picture, task);
      const std::shared_ptr<const AVFrame> held = clone(picture);
      group.add(task, [&take, frame, held](Task& helper) { take(frame, *held, helper); });
    };
  };
  for (const std::span<const int>& share : shares) {
    if (keeps_place_ && (&share == &shares.front() || &share == &shares.back())) continue;
    group.add(input_.task, [this, &take_from, share](Task& task) {
      decode_stretches(stretches_for(share), share, task, take_from(task));
    });
  }
  if (keeps_place_) {
    playback_->decode(shares.front(), take_from(input_.task));
    if (shares.size() > 1) playback_->decode(shares.back(), take_from(input_.task));
  }
  group.wait();
}

void VideoFile::decode_carefully(std::span<const int> frames, const Take& take) {
  const auto take_here = [&](int frame, const AVFrame& picture) {
    take(frame, picture, input_.task);
  };
  try {
    decode_by_any_route(frames, take_here);
  } catch (const OutOfOrder&) {
    // Some muxers give B-frames timestamps in the file's order. Losing a frame is another matter.
    if (index_->took_decoding) throw;
    auto verified = FrameIndex::of(input_, Survey::kDecoding);
    if (verified->frame_count() != index_->frame_count()) throw;
    index_ = std::move(verified);
    decode_carefully(frames, take);
  }
}

void VideoFile::decode_by_any_route(std::span<const int> frames, const Run::Take& take) const {
  std::vector<Stretch> stretches = stretches_for(frames);
  try {
    return decode_stretches(stretches, frames, input_.task, take);
  } catch (const Damaged&) {
    if (index_->start_for(frames.back()) == 0) throw;
  }
  try {
    // The damage may lie between the frames, where only a run that goes on meets it.
    for (std::span<const int> rest = frames; !rest.empty();) {
      const auto own = rest.first(with_same_keyframe(rest, 1));
      decode_stretches(stretches_for(own), own, input_.task, take);
      rest = rest.subspan(own.size());
    }
  } catch (const Damaged&) {
    // A keyframe can be flagged falsely, or lack parameters that came only once.
    stretches = {{0, stretches.back().last}};
    decode_stretches(stretches, frames, input_.task, take);
  }
}

void VideoFile::decode_stretches(std::span<const Stretch> stretches, std::span<const int> frames,
                                 Task& task, const Run::Take& take) const {
  const FrameIndex& index = *index_;
  Packets packets(input_.reader, task, index.header, index.packets);
  for (const auto& [first, last] : stretches) packets.require(first, last);
  VideoDecoder decoder(index.header, index.reorder_depth);
  Run::prepare(index, packets, decoder, stretches.front().first);
  const auto is_wanted = [&](int frame) { return std::ranges::binary_search(frames, frame); };
  const Run::Take take_wanted = [&](int frame, const AVFrame& picture) {
    if (is_wanted(frame)) take(frame, picture);
  };
  for (const auto& [first, last] : stretches) {
    Run run(index, packets, decoder, first);
    while (run.next() < index.packets.size() &&
           (run.next() <= last + (run.is_doubtful() ? 2 : 0) || !run.can_drain())) {
      run.send(is_wanted(index.frame_of[run.next()]), take_wanted);
    }
    run.drain(take_wanted);
  }
}

}  // namespace feedline::av
