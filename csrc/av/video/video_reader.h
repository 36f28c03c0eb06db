#pragma once

#include <memory>
#include <optional>

#include "av/video/video_request.h"
#include "core/column.h"

namespace feedline::av {

// A video that keeps its place between reads. It holds no file open: each call is given one, and
// the place is dropped if that is not the same as before. For one thread at a time.
class VideoReader {
 public:
  // Takes the options of `request`, which has one chain. `trusts_size` is for a source with no
  // identity that is taken to be the same while its size is.
  VideoReader(std::shared_ptr<const VideoRequest> request, std::uint64_t key, bool trusts_size);
  VideoReader(const VideoReader&) = delete;
  VideoReader& operator=(const VideoReader&) = delete;
  ~VideoReader();

  const Timing& timing(Reader& reader, Task& task);
  SharedArray read(Reader& reader, Task& task, const Selection& selection);
  // How often it has started afresh, counting any need to now.
  int openings(Reader& reader, Task& task);

 private:
  class Call;

  VideoFile& open(Reader& reader, Task& task);

  std::shared_ptr<const VideoRequest> request_;
  Random random_;
  bool trusts_size_;
  std::unique_ptr<Call> call_;
  std::optional<VideoFile> file_;
  std::optional<Checksum> identity_;
  std::int64_t size_ = 0;
  int openings_ = 0;
};

}  // namespace feedline::av
