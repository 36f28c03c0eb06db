#include "av/video/video_request.h"

#include <algorithm>
#include <mutex>

#include "av/compat.h"
#include "core/limits.h"

namespace feedline::av {
namespace {

// A frame is not the size that the header gives, so the first frame's must be looked up.
struct SizeInDoubt {};

// Draws the plans when the first picture shows its channels, and without `size`, its size.
class ClipWriter {
 public:
  ClipWriter(Clips& clips, const VideoFile& file, bool unchanged, Random random,
             std::optional<Size> size)
      : clips_(clips),
        task_(file.input().task),
        orientation_(file.index().header.orientation),
        unchanged_(unchanged),
        random_(random),
        size_(size) {}

  void write(int frame, const Picture& picture, Task& task) {
    begin(picture);
    if (picture.bands() != bands_) throw DecodeError("the bit depth changes within the video");
    clips_.write(frame, plans_, task, [&](std::span<const Clips::Target> targets) {
      for (const auto& [plan, out] : targets) {
        task.check_cancelled();
        write_picture(picture, *size_, *plan, out);
      }
    });
  }

 private:
  void begin(const Picture& picture) {
    const std::lock_guard lock(mutex_);
    if (bands_) return;
    if (!size_) size_ = picture.size;
    check_picture_size(size_->width, size_->height);
    Plan start(*size_, orientation_, picture.bands());
    if (unchanged_) start.keep_values();
    plans_ = clips_.draw(start, random_);
    clips_.claim(plans_, task_);
    bands_ = picture.bands();
  }

  Clips& clips_;
  Task& task_;
  Orientation orientation_;
  bool unchanged_;
  Random random_;
  std::mutex mutex_;
  std::optional<Size> size_;
  std::optional<Bands> bands_;
  Clips::Plans plans_;
};

}  // namespace

std::vector<Output> VideoRequest::outputs() const {
  std::vector<Output> result = options_.outputs();
  if (sound_) result.insert(result.end(), {{.padded_axis = 1, .fill = 0}, {}});
  return result;
}

void VideoRequest::run(Reader& reader, Random& random, Task& task) const {
  VideoFile file(input(reader, task));
  const auto chosen = choose(file, options_.selection, random);
  // First, since it is the cheaper to do again when some remote bytes turn out to be missing.
  if (sound_) write_sound(file, chosen.front());
  write_frames(file, chosen, random);
  options_.write_times(chosen, file.index().timing, task);
}

std::vector<std::vector<int>> VideoRequest::choose(VideoFile& file, const Selection& selection,
                                                   Random& random) const {
  options_.check_size_early(selection.total_length(file.index().timing), [&] {
    Size size;
    if (proxy_) {
      proxy_->read(file, std::array{0}, [&](int, const Picture& picture) { size = picture.size; });
    } else {
      size = file.first_frame_size();
    }
    return file.index().header.orientation.upright(size);
  });
  return selection.choose(file.index().timing, random);
}

void VideoRequest::write_frames(VideoFile& file, const std::vector<std::vector<int>>& chosen,
                                Random random) const {
  Clips clips(options_, chosen);
  const std::vector<int> frames = clips.frames();
  if (proxy_) {
    ClipWriter writer(clips, file, false, random, std::nullopt);
    return proxy_->read(file, frames, [&](int frame, const Picture& picture) {
      writer.write(frame, picture, file.input().task);
    });
  }
  const auto write_at = [&](Size size, bool size_is_certain) {
    ClipWriter writer(clips, file, options_.unchanged, random, size);
    file.decode(frames, [&](int frame, const AVFrame& decoded, Task& task) {
      if (!size_is_certain && Size{decoded.width, decoded.height} != size) throw SizeInDoubt();
      writer.write(frame, options_.unchanged ? stored_picture(decoded) : colour_picture(decoded),
                   task);
    });
  };
  try {
    if (const auto stated = file.stated_size()) return write_at(*stated, false);
  } catch (const SizeInDoubt&) {
    // The first frame decides.
  }
  write_at(file.first_frame_size(), true);
}

// From the first frame's time until the frame after the last would be due.
void VideoRequest::write_sound(const VideoFile& file, const std::vector<int>& frames) const {
  const FrameIndex& index = file.index();
  const Timing& timing = index.timing;
  const Selection& selection = options_.selection;
  const auto [first, last] = std::ranges::minmax(frames);
  const double frame_seconds = timing.duration / timing.frame_count();
  const double step = selection.fps ? 1 / *selection.fps : selection.stride * frame_seconds;
  const double seconds = selection.fps ? step * static_cast<double>(frames.size())
                                       : timing.times[last] - timing.times[first] + step;
  Input input = file.input();
  input.stream = sound_->stream;
  const int packet = index.packets.last_with_offset(index.packet_of[first]);
  const Moment moment{index.clock_time(first), index.packets[packet].offset};
  write_sound_at(input, *sound_, moment, seconds, static_cast<int>(options_.chains.size()) + 1);
}

VideoInfo probe_video(const Input& input) {
  VideoFile file(input);
  const StreamHeader header = file.index().header;
  const Orientation orientation = header.orientation;
  VideoInfo info{.codec = avcodec_get_name(header.codec->codec_id), .stream = header.index};
  file.decode(std::array{0}, [&](int, const AVFrame& frame, Task&) {
    info.upright = orientation.upright({frame.width, frame.height});
    info.pixel_format = av_get_pix_fmt_name(static_cast<AVPixelFormat>(frame.format));
    AVRational aspect = header.pixel_aspect;
    if (aspect.num <= 0) aspect = frame.sample_aspect_ratio;
    info.pixel_aspect =
        aspect.num <= 0 ? 1 : av_q2d(orientation.transpose ? av_inv_q(aspect) : aspect);
    info.interlaced = is_interlaced(frame);
    info.hdr = frame.color_trc == AVCOL_TRC_SMPTE2084 || frame.color_trc == AVCOL_TRC_ARIB_STD_B67;
  });
  info.timing = file.index().timing;
  info.start_time = file.index().clock_time(0);
  return info;
}

}  // namespace feedline::av
