#pragma once

#include <optional>
#include <string>
#include <vector>

#include "av/audio/audio_request.h"
#include "av/video/clips.h"
#include "av/video/proxy.h"

namespace feedline::av {

// Outputs: the frames for each chain, their timestamps, and with `sound`, the audio and its rate.
class VideoRequest final : public TransformingRequest {
 public:
  VideoRequest(ClipOptions options, std::optional<int> stream, std::optional<SoundFormat> sound,
               std::optional<Proxy> proxy = {}, std::shared_ptr<DiskCache> cache = nullptr)
      : options_(std::move(options)),
        stream_(stream),
        sound_(sound),
        proxy_(std::move(proxy)),
        cache_(std::move(cache)) {}

  std::vector<Output> outputs() const override;
  void run(Reader& reader, Random& random, Task& task) const override;
  // Only a decoded frame shows the size for certain.
  void measure(Reader& /*reader*/, Random& /*random*/, Task& /*task*/) const override {}
  std::unique_ptr<Request> between(const OperationPtr& first,
                                   const OperationPtr& last) const override {
    return std::make_unique<VideoRequest>(options_.between(first, last), stream_, sound_, proxy_,
                                          cache_);
  }

  Input input(Reader& reader, Task& task) const { return {reader, task, stream_, cache_.get()}; }
  // The frames of each clip, unless they are clearly too many for the outputs.
  std::vector<std::vector<int>> choose(VideoFile& file, const Selection& selection,
                                       Random& random) const;
  // Writes the first outputs, for these frames in place of the selection's.
  void write_frames(VideoFile& file, const std::vector<std::vector<int>>& chosen,
                    Random random) const;

 private:
  void write_sound(const VideoFile& file, const std::vector<int>& frames) const;

  ClipOptions options_;
  std::optional<int> stream_;
  std::optional<SoundFormat> sound_;
  std::optional<Proxy> proxy_;
  std::shared_ptr<DiskCache> cache_;
};

struct VideoInfo {
  Size upright;
  Timing timing;
  std::string codec;
  std::string pixel_format;
  double pixel_aspect;
  bool interlaced;
  bool hdr;
  int stream;
  double start_time;
};

VideoInfo probe_video(const Input& input);

}  // namespace feedline::av
