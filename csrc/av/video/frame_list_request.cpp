#include "av/video/frame_list_request.h"

#include "av/ffmpeg.h"
#include "core/error.h"
#include "core/limits.h"
#include "image/image_request.h"

namespace feedline::av {
namespace {

Timing timing_of(int count) {
  Timing timing{.duration = count / kAssumedFrameRate};
  for (int frame = 0; frame < count; ++frame) {
    timing.times.push_back(frame / kAssumedFrameRate);
    timing.keyframes.push_back(frame);
  }
  return timing;
}

// Errors say which frame it was.
void with_frame(std::span<const Source> files, int frame,
                const std::function<void(const OpenImage&)>& use) {
  const std::string& path = files[frame].path();
  try {
    const auto file = files[frame].open();
    use(OpenImage(*file, {}));
  } catch (const DecodeError& error) {
    throw DecodeError("frame " + std::to_string(frame) + (path.empty() ? "" : ", " + path) + ": " +
                      error.what());
  } catch (const OsError& error) {
    throw OsError(error.code().value(), path);
  }
}

}  // namespace

std::vector<int> FrameListRequest::frames_needed(const Selection& selection, int count,
                                                 Random random) {
  const Timing timing = timing_of(count);
  check_output_size(ArraySpec{Dtype::kFloat64, {selection.total_length(timing)}}.bytes());  // times
  std::vector<bool> is_needed(count);
  selection.for_each_clip(timing, random, [&](const std::vector<int>& clip) {
    for (const int frame : clip) is_needed[frame] = true;
  });
  std::vector<int> frames;
  for (int frame = 0; frame < count; ++frame) {
    if (is_needed[frame]) frames.push_back(frame);
  }
  if (frames.empty()) return {0};
  return frames;
}

void FrameListRequest::run(Reader& reader, Random& random, Task& task) const {
  const std::span<const Source> files = reader.parts();
  const Timing timing = timing_of(static_cast<int>(files.size()));
  options_.check_size_early(options_.selection.total_length(timing), [&] {
    Size size;
    with_frame(files, frames_needed(options_.selection, timing.frame_count(), random).front(),
               [&](const OpenImage& image) { size = image.start_plan().size(); });
    return size;
  });
  const auto chosen = options_.selection.choose(timing, random);
  options_.write_times(chosen, timing, task);
  Clips clips(options_, chosen);
  std::optional<Size> size;
  for (const int frame : clips.frames()) {
    with_frame(files, frame, [&](const OpenImage& image) {
      // The same draws for each frame, after it is scaled to the first one's size.
      Plan start = image.start_plan();
      start.add(Resize{size.value_or(start.size()), Filter::kBilinear});
      const Clips::Plans plans = clips.draw(start, random);
      if (!std::exchange(size, start.size())) clips.claim(plans, task);
      clips.write(frame, plans, task, [&](std::span<const Clips::Target> targets) {
        std::vector<Plan> own;
        std::vector<std::uint8_t*> outs;
        for (const auto& [plan, out] : targets) {
          own.push_back(*plan);
          outs.push_back(out);
        }
        image.render(own, outs, task);
      });
    });
  }
}

}  // namespace feedline::av
