#include "av/video/video_stream.h"

#include <cmath>

#include "av/video/picture.h"
#include "core/limits.h"
#include "core/work_group.h"

namespace feedline::av {

constexpr std::int64_t kWorthAThread = 200'000;  // pixels in a frame

VideoStream::VideoStream(Reader& reader, Task& task, std::optional<int> stream, Chain chain,
                         std::uint64_t key, Selection selection)
    : task_(task),
      demuxer_(reader, task, AVMEDIA_TYPE_VIDEO, stream),
      decoder_(demuxer_.header()),
      clock_(demuxer_.header().time_base),
      chain_(std::move(chain)),
      random_(key),
      selection_(std::move(selection)) {}

std::optional<VideoStream::Chunk> VideoStream::read(int count) {
  Chunk chunk;
  std::optional<WorkGroup> writers;
  while (std::ssize(chunk.timestamps) < count) {
    while (ready_.empty() && !ended_) decode_more();
    if (ready_.empty()) break;
    auto& [frame, time, repeats] = ready_.front();
    if (!plan_) {
      size_ = {frame->width, frame->height};
      plan_ = chain_.draw({size_, demuxer_.header().orientation, Bands{3}}, random_);
    }
    const ArraySpec spec = plan_->spec();
    if (chunk.timestamps.empty()) {
      check_output_size(spec.stacked(count).bytes(), "use smaller chunks, or ");
      chunk.frames.owner = std::make_shared<Buffer>(spec.stacked(count).bytes());
      chunk.frames.data = chunk.frames.owner->data();
      const bool is_large = count > 1 && std::int64_t{size_.width} * size_.height >= kWorthAThread;
      writers.emplace(task_, is_large ? task_.threads() : 1);
    }
    std::uint8_t* out = chunk.frames.data + chunk.timestamps.size() * spec.bytes();
    writers->add(task_, [this, out, held = std::shared_ptr<const AVFrame>(clone(*frame))](Task&) {
      write_picture(colour_picture(*held), size_, *plan_, out);
    });
    chunk.timestamps.push_back(time);
    chunk.frames.spec = spec.stacked(std::ssize(chunk.timestamps));
    if (--repeats == 0) ready_.pop_front();
  }
  if (writers) writers->wait();
  if (!chunk.timestamps.empty()) return chunk;
  if (failure_) std::rethrow_exception(failure_);
  if (shown_ == 0) throw DecodeError("no frame of the video can be decoded");
  if (steps_ == 0) {
    throw std::out_of_range("start is " + std::to_string(selection_.start) +
                            " s, but the last frame is at " + std::to_string(clock_.last()) + " s");
  }
  return std::nullopt;
}

void VideoStream::decode_more() {
  try {
    ended_ = !demuxer_.read(*packet_);
    // Other decoders drop what an edit list hides, but dav1d in older FFmpeg does not.
    if (!ended_ && decoder_->codec_id == AV_CODEC_ID_AV1 &&
        (packet_->flags & AV_PKT_FLAG_DISCARD) != 0) {
      packet_->flags &= ~AV_PKT_FLAG_DISCARD;
      hidden_.insert(packet_->pts);
    }
    if (!ended_) clock_.note(*packet_);
    // A live stream may be joined between keyframes.
    const bool has_begun = shown_ > 0;
    const int status = decoder_.decode(ended_ ? nullptr : packet_.get(),
                                       [&](const AVFrame& frame) { keep(frame); });
    if (status < 0 && has_begun)
      throw DecodeError("the video is damaged near frame " + std::to_string(shown_));
  } catch (const DecodeError&) {
    failure_ = std::current_exception();
    ended_ = true;
  }
  if (!ended_) return;
  // The last frame is taken to last as long as the others do on average.
  const double last = clock_.last();
  retire(last + (shown_ > 1 ? last / static_cast<double>(shown_ - 1) : nominal_seconds()));
}

void VideoStream::keep(const AVFrame& frame) {
  if (hidden_.erase(frame.pts) > 0) return;
  if (is_damaged(frame))
    throw DecodeError("the video is damaged at frame " + std::to_string(shown_));
  const double time = clock_.advance(frame, nominal_seconds());
  retire(time);
  ++shown_;
  on_screen_ = clone(frame);
  on_screen_since_ = time;
  // A live frame does not wait for the next, if that cannot matter.
  if (!selection_.fps && time >= selection_.start) retire(HUGE_VAL);
}

void VideoStream::retire(double until) {
  Frame frame = std::move(on_screen_);
  const double seconds = until - time_slack(until - on_screen_since_) - selection_.start;
  if (!frame || seconds <= 0) return;
  std::int64_t repeats = 0;
  if (selection_.fps) {
    const auto ticks =
        static_cast<std::int64_t>(std::min(std::ceil(seconds * *selection_.fps), 1e15));
    repeats = ticks - std::exchange(steps_, ticks);
  } else if (steps_++ % selection_.stride == 0) {
    repeats = 1;
  }
  if (repeats > 0) ready_.push_back({std::move(frame), on_screen_since_, repeats});
}

double VideoStream::nominal_seconds() const {
  const AVRational rate =
      decoder_->framerate.num > 0 ? decoder_->framerate : demuxer_.header().mean_rate;
  return rate.num > 0 ? 1 / av_q2d(rate) : 1 / kAssumedFrameRate;
}

}  // namespace feedline::av
