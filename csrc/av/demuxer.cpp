#include "av/demuxer.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <tuple>
#include <vector>

#include "av/compat.h"
#include "av/gif_blocks.h"
#include "av/ogg_links.h"
#include "core/error.h"

namespace feedline::av {
namespace {

// Formats that hold their own data. Playlists and the like, which name other files, are not here.
constexpr const char* kFormats =
    "mov,matroska,avi,mpegts,mpeg,flv,asf,nut,ivf,obu,h264,hevc,m4v,mpegvideo,gif,yuv4mpegpipe,mxf,"
    "wav,w64,aiff,au,caf,flac,mp3,ogg,aac,ac3,eac3,nistsphere,amr,wv";
constexpr int kBufferBytes = 32 << 10;

bool is_still(const AVStream& stream) {
  return (stream.disposition & (AV_DISPOSITION_ATTACHED_PIC | AV_DISPOSITION_TIMED_THUMBNAILS)) !=
         0;
}

Orientation orientation_of(const AVStream& stream) {
  const std::int32_t* matrix = display_matrix(stream);
  if (matrix == nullptr) return {};
  if (std::llabs(matrix[1]) > std::llabs(matrix[0])) return {true, matrix[3] < 0, matrix[1] < 0};
  return {false, matrix[0] < 0, matrix[4] < 0};
}

auto preference(const AVStream& stream) {
  const AVCodecParameters& codec = *stream.codecpar;
  return std::tuple(stream.disposition & AV_DISPOSITION_DEFAULT,
                    std::int64_t{codec.width} * codec.height, codec.ch_layout.nb_channels);
}

}  // namespace

Demuxer::Demuxer(Reader& reader, Task& task, AVMediaType type, std::optional<int> index,
                 EditList edit_list)
    : reader_(reader), task_(task), container_(inspect_container(reader)), edit_list_(edit_list) {
  if (reader.size() < 0) begin_stream();
  open();
  std::optional<int> chosen = choose(type, index);
  const bool may_hide_streams = (format_->ctx_flags & AVFMTCTX_NOHEADER) != 0;
  // A live stream cannot wait for a survey, so it takes the first stream that turns up.
  while (may_hide_streams && reader.size() < 0 && !chosen) {
    early_ = make_packet();
    check(av_read_frame(format_.get(), early_.get()), "the stream ended before any video");
    chosen = choose(type, index);
  }
  // A survey decodes packets, so it is only for formats that have no header.
  const bool is_settled =
      chosen && format_->streams[*chosen]->codecpar->codec_id != AV_CODEC_ID_NONE;
  if (may_hide_streams && (!is_settled || (reader.size() >= 0 && format_->nb_streams > 1))) {
    reader.require(0, reader.size());
    check(avformat_find_stream_info(format_.get(), nullptr), "cannot find the streams");
    chosen = choose(type, index);
  }
  const std::string kind = av_get_media_type_string(type);
  if (!chosen && index) {
    throw std::invalid_argument("stream " + std::to_string(*index) + " is not " + kind +
                                "; the file has " + std::to_string(format_->nb_streams) +
                                " streams");
  }
  if (!chosen) throw DecodeError("the file has no " + kind + " stream");
  describe(*format_->streams[*chosen]);
  select_stream(*chosen);
}

void Demuxer::select_stream(int stream_index) {
  stream_ = format_->streams[stream_index];
  for (AVStream* other : std::span(format_->streams, format_->nb_streams)) {
    if (other != stream_) other->discard = AVDISCARD_ALL;
  }
  const AVCodecID codec = stream_->codecpar->codec_id;
  // Matroska's blocks are complete frames, and DiscardPadding must stay with the last one.
  if (kAc3ParserMisplacesSideData && header_.format.starts_with("matroska") &&
      (codec == AV_CODEC_ID_AC3 || codec == AV_CODEC_ID_EAC3)) {
    format_->flags |= AVFMT_FLAG_NOPARSE;
  }
}

void Demuxer::open() { check(try_open(), "not a readable video or audio file"); }

// Returns FFmpeg's status.
int Demuxer::try_open() {
  stream_ = nullptr;
  format_.reset();
  silence();
  const auto read = [](void* self, std::uint8_t* into, int size) {
    return static_cast<Demuxer*>(self)->read_bytes(into, size);
  };
  const auto seek = +[](void* self, std::int64_t offset, int whence) {
    return static_cast<Demuxer*>(self)->seek_bytes(offset, whence);
  };
  Handle<void, av_free> buffer(allocated(av_malloc(kBufferBytes)));
  io_.reset(allocated(avio_alloc_context(static_cast<std::uint8_t*>(buffer.get()), kBufferBytes, 0,
                                         this, read, nullptr, size() < 0 ? nullptr : seek)));
  std::ignore = buffer.release();  // now the context's

  AVFormatContext* format = allocated(avformat_alloc_context());
  format->pb = io_.get();
  format->flags |= AVFMT_FLAG_CUSTOM_IO;
  // The sample table says all that a parser would, and parsers need the data.
  if (container_.has_sample_table) format->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
  const std::string_view name = container_.demuxer != nullptr ? container_.demuxer : "";
  // Or it tries every format on the first second of plain PCM.
  if (name == "wav") format->max_probe_packets = 0;
  format->format_whitelist = av_strdup(kFormats);
  format->protocol_whitelist = av_strdup("none");
  format->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  const AVInputFormat* known = name.empty() ? nullptr : av_find_input_format(container_.demuxer);
  AVDictionary* options = nullptr;
  if (edit_list_ == EditList::kIgnore) av_dict_set(&options, "ignore_editlist", "1", 0);
  const int status = avformat_open_input(&format, "", known, &options);  // frees it on failure
  av_dict_free(&options);
  format_.reset(format);
  return status == AVERROR(EINVAL) ? AVERROR_INVALIDDATA : status;
}

// FFmpeg's own support for chains loses the headers, delay or padding of later links.
void Demuxer::split_ogg_links() {
  if (std::exchange(has_searched_links_, true) || header_.format != "ogg" ||
      header_.codec->codec_type != AVMEDIA_TYPE_AUDIO || reader_.size() < 0) {
    return;
  }
  std::vector<std::int64_t> link_offsets = find_ogg_link_offsets(reader_, task_);
  if (link_offsets.size() < 2) return;
  link_offsets_ = std::move(link_offsets);
  container_.demuxer = "ogg";
  stream_ = nullptr;
}

// Returns false after the last link.
bool Demuxer::open_next_link() {
  while (next_link_index_ < link_offsets_.size()) {
    position_ = link_offset_ = link_offsets_[next_link_index_++];
    container_.end =
        next_link_index_ < link_offsets_.size() ? link_offsets_[next_link_index_] : reader_.size();
    const std::string link_name = "the Ogg link at byte " + std::to_string(link_offset_);
    const int status = try_open();
    if (status == AVERROR_EOF && !failure_) continue;  // headers without audio packets
    check(status, ("cannot read " + link_name).c_str());
    std::optional<int> stream_index = choose(AVMEDIA_TYPE_AUDIO, header_.index);
    if (!stream_index) stream_index = choose(AVMEDIA_TYPE_AUDIO, std::nullopt);
    if (!stream_index) throw DecodeError(link_name + " has no audio stream");
    select_stream(*stream_index);
    const AVCodecParameters& codec = *stream_->codecpar;
    if (codec.codec_id != header_.codec->codec_id) {
      throw DecodeError(std::string("the codec changes from ") +
                        avcodec_get_name(header_.codec->codec_id) + " to " +
                        avcodec_get_name(codec.codec_id) + " in " + link_name);
    }
    if (av_cmp_q(stream_->time_base, header_.time_base) != 0) {
      throw DecodeError("the sample rate changes from " + std::to_string(header_.time_base.den) +
                        " to " + std::to_string(stream_->time_base.den) + " Hz in " + link_name);
    }
    return true;
  }
  return false;
}

std::optional<int> Demuxer::choose(AVMediaType type, std::optional<int> index) const {
  const AVStream* best = nullptr;
  for (const AVStream* stream : std::span(format_->streams, format_->nb_streams)) {
    if (stream->codecpar->codec_type != type || is_still(*stream)) continue;
    if (index && stream->index != *index) continue;
    if (best == nullptr || preference(*stream) > preference(*best)) best = stream;
  }
  return best != nullptr ? std::optional(best->index) : std::nullopt;
}

void Demuxer::describe(const AVStream& stream) {
  Handle<AVCodecParameters, avcodec_parameters_free> codec(allocated(avcodec_parameters_alloc()));
  av::check(avcodec_parameters_copy(codec.get(), stream.codecpar), "bad codec parameters");
  header_ = {.codec = std::move(codec),
             .format = format_->iformat->name,
             .index = stream.index,
             .time_base = stream.time_base,
             .mean_rate = stream.avg_frame_rate,
             .base_rate = stream.r_frame_rate,
             .pixel_aspect = stream.sample_aspect_ratio,
             .orientation = orientation_of(stream)};
  if (stream.duration > 0 && format_->duration_estimation_method != AVFMT_DURATION_FROM_BITRATE) {
    header_.duration = stream.duration;
  }
}

bool Demuxer::read(AVPacket& packet) {
  split_ogg_links();
  if (stream_ != nullptr && read_from_link(packet)) return true;
  while (open_next_link()) {
    if (!read_from_link(packet)) continue;
    if (next_link_index_ > 1) {
      const ByteSpan extradata(stream_->codecpar->extradata, stream_->codecpar->extradata_size);
      std::ranges::copy(extradata, allocated(av_packet_new_side_data(
                                       &packet, AV_PKT_DATA_NEW_EXTRADATA, extradata.size())));
    }
    return true;
  }
  check_no_frame_is_cut();
  return false;
}

// A file that is not chained is one link.
bool Demuxer::read_from_link(AVPacket& packet) {
  const bool is_matroska_opus =
      header_.codec->codec_id == AV_CODEC_ID_OPUS && header_.format.starts_with("matroska");
  while (true) {
    task_.check_cancelled();
    av_packet_unref(&packet);
    // FFmpeg 5.1 converts DiscardPadding to samples at this rate, and resets it after each packet.
    if (is_matroska_opus) stream_->codecpar->sample_rate = kOpusRate;
    if (early_) av_packet_move_ref(&packet, early_.get());
    const int status = std::exchange(early_, nullptr) ? 0 : av_read_frame(format_.get(), &packet);
    if (status == AVERROR(EAGAIN) && !failure_) continue;
    check(status == AVERROR_EOF ? 0 : status, "the file is truncated or damaged");
    if (status == AVERROR_EOF) return false;
    if (packet.stream_index != stream_->index || packet.size == 0) continue;
    if (packet.pos >= 0) packet.pos += link_offset_;
    last_packet_end_ = packet.pos + packet.size;
    return true;
  }
}

// Y4M states no length, and FFmpeg passes over a last frame that is not whole.
void Demuxer::check_no_frame_is_cut() const {
  constexpr int kFrameMark = sizeof "FRAME";
  if (header_.format == "yuv4mpegpipe" && last_packet_end_ > 0 &&
      position_ > last_packet_end_ + kFrameMark) {
    throw DecodeError("the file is truncated: its last frame is not whole");
  }
}

bool Demuxer::seek(std::int64_t timestamp) {
  split_ogg_links();
  if (!link_offsets_.empty()) return false;  // a timestamp does not identify a link
  const int status = av_seek_frame(format_.get(), header_.index, timestamp, AVSEEK_FLAG_BACKWARD);
  check(0, "");
  return status >= 0;
}

void Demuxer::stop_reading_data() {
  AVStream* stream = format_->streams[header_.index];
  for (int i = 0; const AVIndexEntry* sample = avformat_index_get_entry(stream, i); ++i) {
    if (sample->pos > reader_.size() - sample->size) throw DecodeError("the file is truncated");
  }
  skips_data_ = true;
  io_->direct = 1;  // not even a copy from the buffer
}

std::int64_t Demuxer::get_last_sample_duration(std::int64_t sample_offset) const {
  const AVIndexEntry* sample =
      avformat_index_get_entry(stream_, avformat_index_get_entries_count(stream_) - 1);
  if (sample == nullptr || sample->pos != sample_offset || stream_->duration <= 0) return 0;
  return av_sat_sub64(stream_->duration, sample->timestamp);
}

void Demuxer::free_io(AVIOContext* io) {
  av_free(io->buffer);
  avio_context_free(&io);
}

int Demuxer::read_bytes(std::uint8_t* into, int size) {
  if (failure_) return AVERROR_EXIT;
  try {
    task_.check_cancelled();
    std::int64_t count = size;
    if (this->size() >= 0) count = std::clamp<std::int64_t>(this->size() - position_, 0, count);
    const std::string& held = container_.mended ? *container_.mended : stream_start_;
    if (position_ < std::ssize(held)) {
      count = std::min(count, std::ssize(held) - position_);
      std::copy_n(held.begin() + position_, count, into);
    } else if (count > 0 && !skips_data_) {
      count = static_cast<std::int64_t>(
          reader_.read_at(position_, {into, static_cast<std::size_t>(count)}));
    }
    position_ += count;
    return count > 0 ? static_cast<int>(count) : AVERROR_EOF;
  } catch (...) {
    failure_ = std::current_exception();
    return AVERROR_EXIT;
  }
}

// Reads a stream's first bytes. A GIF is read to its end, to be mended whole and read as a file.
void Demuxer::begin_stream() {
  constexpr std::string_view kGif = "GIF8";
  constexpr std::size_t kLongestGif = 1 << 30;
  std::vector<std::uint8_t> buffer(kBufferBytes);
  std::string seen;
  while (seen.size() < kGif.size() || seen.starts_with(kGif)) {
    task_.check_cancelled();
    const std::size_t count = reader_.read_at(std::ssize(seen), buffer);
    if (count == 0) break;
    seen += as_text(std::span(buffer).first(count));
    if (seen.size() > kLongestGif) throw DecodeError("a GIF in a stream is limited to 1 GiB");
  }
  if (seen.starts_with(kGif)) {
    container_.mended = mend_gif_blocks(as_bytes(seen));
  } else {
    stream_start_ = std::move(seen);
  }
}

std::int64_t Demuxer::seek_bytes(std::int64_t offset, int whence) {
  if ((whence & AVSEEK_SIZE) != 0) return size() - link_offset_;
  if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  position_ = av_sat_add64(link_offset_, offset);
  return offset;
}

// A failed read comes first: FFmpeg often takes it for the end of the file.
int Demuxer::check(int status, const char* what) {
  if (failure_) std::rethrow_exception(failure_);
  return av::check(status, what);
}

}  // namespace feedline::av
