#pragma once

#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "av/container.h"
#include "av/stream_header.h"
#include "core/request.h"

namespace feedline::av {

enum class EditList : std::uint8_t { kApply, kIgnore };

// The packets of one stream of a file. It reads through `reader` and can open nothing else.
//
// For audio, each link of a chained Ogg file is opened separately. The first packet of each later
// link has that link's codec headers as AV_PKT_DATA_NEW_EXTRADATA.
class Demuxer {
 public:
  // Without an index it takes the stream of that type that a player would.
  Demuxer(Reader& reader, Task& task, AVMediaType type, std::optional<int> index,
          EditList edit_list = EditList::kApply);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;
  ~Demuxer() = default;

  const StreamHeader& header() const { return header_; }
  const Container& container() const { return container_; }
  // Without any tags at its end.
  std::int64_t size() const {
    return container_.mended ? std::ssize(*container_.mended)
                             : container_.end.value_or(reader_.size());
  }

  // Returns false at the end.
  bool read(AVPacket& packet);
  // Tries for the last keyframe at or before `timestamp`.
  bool seek(std::int64_t timestamp);
  // From now on packets have their times and places, but no data. Needs a sample table.
  void stop_reading_data();
  // In the time base, or 0 unless the last entry of the sample table is at `sample_offset`.
  std::int64_t get_last_sample_duration(std::int64_t sample_offset) const;

 private:
  static void free_io(AVIOContext* io);
  int read_bytes(std::uint8_t* into, int size);
  void begin_stream();
  std::int64_t seek_bytes(std::int64_t offset, int whence);
  void open();
  int try_open();
  void select_stream(int stream_index);
  bool read_from_link(AVPacket& packet);
  void split_ogg_links();
  bool open_next_link();
  std::optional<int> choose(AVMediaType type, std::optional<int> index) const;
  void describe(const AVStream& stream);
  void check_no_frame_is_cut() const;
  int check(int status, const char* what);

  Reader& reader_;
  Task& task_;
  Container container_;
  EditList edit_list_;
  std::string stream_start_;  // read to tell a GIF, and then handed to FFmpeg
  std::int64_t position_ = 0;
  bool skips_data_ = false;
  std::exception_ptr failure_;
  Handle<AVIOContext, free_io> io_;
  Handle<AVFormatContext, avformat_close_input> format_;
  Packet early_;  // read while looking for the stream
  StreamHeader header_;
  AVStream* stream_ = nullptr;  // in `format_`
  std::int64_t last_packet_end_ = 0;
  bool has_searched_links_ = false;
  std::vector<std::int64_t> link_offsets_;  // empty unless the file is chained
  std::size_t next_link_index_ = 0;
  // FFmpeg's offsets are relative to this. A link ends at `container_.end`.
  std::int64_t link_offset_ = 0;
};

}  // namespace feedline::av
