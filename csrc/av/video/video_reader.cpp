#include "av/video/video_reader.h"

namespace feedline::av {

// Stands for the reader and the task of whichever call is under way.
class VideoReader::Call final : public Reader, public Task {
 public:
  std::int64_t size() const override { return reader->size(); }
  std::size_t read_at(std::int64_t offset, std::span<std::uint8_t> into) override {
    return reader->read_at(offset, into);
  }
  std::optional<Checksum> identity() override { return reader->identity(); }
  bool allows_threads() const override { return reader->allows_threads(); }

  std::uint8_t* claim(int /*index*/, const ArraySpec& spec) override {
    auto owner = std::make_shared<Buffer>(spec.bytes());
    output = {spec, owner->data(), owner};
    return output.data;
  }
  void check_cancelled() override { task->check_cancelled(); }
  int threads() const override { return task->threads(); }

  Reader* reader = nullptr;
  Task* task = nullptr;
  SharedArray output;
};

VideoReader::VideoReader(std::shared_ptr<const VideoRequest> request, std::uint64_t key,
                         bool trusts_size)
    : request_(std::move(request)),
      random_(key),
      trusts_size_(trusts_size),
      call_(std::make_unique<Call>()) {}

VideoReader::~VideoReader() = default;

VideoFile& VideoReader::open(Reader& reader, Task& task) {
  call_->reader = &reader;
  call_->task = &task;
  const auto identity = reader.identity();
  if (identity != identity_ || reader.size() != size_ || (!identity && !trusts_size_))
    file_.reset();
  identity_ = identity;
  size_ = reader.size();
  if (file_) return *file_;
  ++openings_;
  return file_.emplace(request_->input(*call_, *call_), true);
}

int VideoReader::openings(Reader& reader, Task& task) {
  open(reader, task);
  return openings_;
}

const Timing& VideoReader::timing(Reader& reader, Task& task) {
  return open(reader, task).index().timing;
}

SharedArray VideoReader::read(Reader& reader, Task& task, const Selection& selection) {
  VideoFile& file = open(reader, task);
  Random random = random_;
  request_->write_frames(file, request_->choose(file, selection, random), random_);
  return std::exchange(call_->output, {});
}

}  // namespace feedline::av
