#include "av/audio/audio_index.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <map>

#include "av/audio/audio_frames.h"
#include "av/audio/packet_lengths.h"
#include "av/audio/packet_trim.h"
#include "av/packets.h"
#include "av/tags.h"
#include "core/limits.h"

namespace feedline::av {
namespace {

using Entry = PacketTable::Entry;

// The first frames may be shortened by the encoder's delay, and so may those after an edit.
constexpr int kPacketsToSettle = 4;

std::vector<int> find_link_starts(const StreamHeader& header, const PacketTable& packets) {
  std::vector<int> link_starts;
  if (header.format != "ogg") return link_starts;
  for (const PacketTable::SideData& side_data : packets.side_data) {
    if (side_data.type == AV_PKT_DATA_NEW_EXTRADATA) link_starts.push_back(side_data.packet);
  }
  return link_starts;
}

// The frame in which an encoder describes its file. It holds no audio.
bool is_info_frame(ByteSpan frame) {
  const std::string_view start = as_text(frame).substr(0, 42);
  return std::ranges::any_of(std::array{"Xing", "Info", "VBRI"}, [&](const char* name) {
    return start.find(name) != std::string_view::npos;
  });
}

// Where MP3 files were joined, FFmpeg takes the tags between them for the start of a frame.
class InnerTags {
 public:
  explicit InnerTags(Reader& reader) : reader_(reader) {}

  // Returns what is left of the packet.
  ByteSpan cut_from(ByteSpan bytes, Entry& entry) {
    if (entry.offset >= end_ && mpeg_audio_claim(bytes).kind == Claim::kNothing)
      end_ = skip_tags(reader_, entry.offset);
    if (entry.offset >= end_) return bytes;
    const ByteSpan rest = bytes.subspan(std::min(end_ - entry.offset, std::ssize(bytes)));
    if (mpeg_audio_claim(rest).kind == Claim::kNothing || is_info_frame(rest)) {
      entry.flags |= PacketTable::kJunk;
    } else {
      entry.offset = end_;
      entry.size = static_cast<std::int32_t>(rest.size());
    }
    return rest;
  }

 private:
  Reader& reader_;
  std::int64_t end_ = 0;
};

// Fills in the index's `ends`. It decodes only the packets whose samples cannot be counted.
class Count final : public AudioFrames {
 public:
  Count(AudioIndex& index, const Input& input, std::vector<Claim> claims)
      : AudioFrames(index.header, index.limit),
        index_(index),
        table_(index.packets),
        packets_(input.reader, input.task, index.header, index.packets),
        claims_(std::move(claims)) {
    index.ends.reserve(table_.size());
    start();
  }

 private:
  const AVPacket* next_packet() override {
    if (std::ssize(index_.ends) < next_) note_decoded(next_ - 1);
    // Samples drained from the previous link's decoder belong to its last packet.
    if (next_ == link_start_ && next_ > 0) index_.ends.back() = position_;
    bool has_skipped = false;
    for (; next_ < table_.size(); ++next_) {
      const auto samples = samples_in(next_);
      if (!table_[next_].is(PacketTable::kJunk)) {
        // The one before a packet that must be decoded prepares the decoder for it.
        if (settled_ < kPacketsToSettle || !samples || !samples_in(next_ + 1)) break;
        table_.entries[next_].flags |= PacketTable::kCounted;
        has_skipped = true;
      }
      index_.ends.push_back(position_ += *samples);
    }
    if (next_ == table_.size()) return nullptr;
    if (next_ != link_start_ && std::ranges::binary_search(index_.link_starts, next_)) {
      link_start_ = next_;
      schedule_decoder_restart(table_.get_new_extradata(next_).value_or(ByteSpan()));
      return nullptr;
    }
    // How many samples Vorbis gives for a packet depends on the one that it saw before.
    const bool misleads = has_skipped && index_.header.codec->codec_id == AV_CODEC_ID_VORBIS;
    known_samples_ = misleads ? samples_in(next_) : std::nullopt;
    sent_at_ = position_;
    return &packets_.get(next_++);
  }

  void note_decoded(int number) {
    if (known_samples_) position_ = sent_at_ + *known_samples_;
    index_.ends.push_back(position_);
    const bool is_ordinary = is_plain(number) && position_ > sent_at_;
    settled_ = is_ordinary ? settled_ + 1 : 0;
    if (settled_ > 1 && claims_[number].kind == Claim::kShape)
      samples_by_shape_[claims_[number].value] = position_ - sent_at_;
  }

  bool is_plain(int number) const {
    return number < table_.size() - 1 && !table_[number].is(PacketTable::kHidden) &&
           table_.side_data_of(number).empty();
  }

  std::optional<std::int64_t> samples_in(int number) const {
    if (number < table_.size() && table_[number].is(PacketTable::kJunk)) return 0;
    if (!is_plain(number) || claims_[number].kind == Claim::kNothing) return std::nullopt;
    if (claims_[number].kind == Claim::kSamples) return claims_[number].value;
    const auto found = samples_by_shape_.find(claims_[number].value);
    return found != samples_by_shape_.end() ? std::optional(found->second) : std::nullopt;
  }

  // MP3 files often have junk before and after the audio.
  void on_refused_packet() override {
    const bool is_outside = position_ == 0 || next_ == table_.size();
    if (index_.header.codec->codec_id != AV_CODEC_ID_MP3 || !is_outside) throw_damaged();
    table_.entries[next_ - 1].flags |= PacketTable::kJunk;
  }

  void on_end() override {
    const StreamHeader& header = index_.header;
    if ((header.format != "mp3" && header.format != "wv") || !header.duration) return;
    // An MP3's count includes the encoder's delay and padding.
    const int slack = header.format == "mp3" ? 4 * 1152 : 0;
    if (position_ + slack < av_rescale_q(*header.duration, header.time_base, {1, sample_rate()}))
      throw_damaged();
  }

  AudioIndex& index_;
  PacketTable& table_;
  Packets packets_;
  std::vector<Claim> claims_;
  std::map<std::int32_t, std::int64_t> samples_by_shape_;
  int next_ = 0;
  int link_start_ = -1;
  int settled_ = 0;
  std::int64_t sent_at_ = 0;
  std::optional<std::int64_t> known_samples_;
};

// What comes before damage can still be read. A lack of memory looks alike, and must not be kept.
template <typename Work>
void noting_damage(std::string& damage, const Work& work) {
  errno = 0;
  try {
    work();
  } catch (const DecodeError& error) {
    if (errno == ENOMEM) throw;
    damage = error.what();
  }
}

}  // namespace

void AudioIndex::scan(Demuxer& demuxer, const Input& input, Survey survey) {
  const bool has_data = !demuxer.container().has_sample_table;
  TrimNormalizer trims(demuxer, input.reader, packets);
  PacketLengths lengths(header);
  InnerTags tags(input.reader);
  std::vector<Claim> claims;
  const auto visit = [&](AVPacket& packet, Entry& entry) {
    trims.normalize_packet(packet, entry);
    ByteSpan bytes = has_data ? bytes_of(packet) : ByteSpan();
    if (header.format == "mp3" && packets.is_in_place) bytes = tags.cut_from(bytes, entry);
    claims.push_back(lengths.claim_of(packet, bytes));
  };
  noting_damage(damage, [&] { packets.scan(demuxer, input.reader, visit); });
  if (packets.size() == 0 && !damage.empty()) throw DecodeError(damage);
  if (damage.empty()) trims.trim_last_packet(input.task);
  link_starts = find_link_starts(header, packets);
  took_decoding = survey == Survey::kDecoding || !lengths.is_one_stream();
  if (took_decoding) std::ranges::fill(claims, Claim{});

  Count count(*this, input, std::move(claims));
  sample_rate = count.sample_rate();
  if (count.frame()->pts != AV_NOPTS_VALUE) first_time = header.seconds(count.frame()->pts);
  noting_damage(damage, [&] { count.skip_to(INT64_MAX, INT64_MAX); });
  length = count.position();
  // The packet of the first frame is noted only once another is asked for.
  if (std::ssize(ends) < packets.size() && (ends.empty() || ends.back() == 0))
    ends.push_back(length);
  // A writer that records no remainder may also state a wrong number of valid frames.
  if (const auto& counts = demuxer.container().caf_frame_counts;
      counts && counts->remainder_count > 0 && counts->valid_count > 0 &&
      counts->valid_count < length) {
    limit = std::max<std::int64_t>(
        av_rescale_q(counts->valid_count, header.time_base, {1, sample_rate}), 1);
    length = std::min(length, limit);
    for (std::int64_t& end : ends) end = std::min(end, limit);
  }
  timeline = Timeline(header, packets, ends, link_starts, sample_rate, first_time);
}

void AudioIndex::save(RecordWriter& record) const {
  record.put(sample_rate);
  record.put(first_time);
  record.put(limit);
  record.put(length);
  record.put_list(ends);
  record.put_list(damage);
}

void AudioIndex::load(RecordReader& record) {
  sample_rate = record.get<int>();
  first_time = record.get<double>();
  limit = record.get<std::int64_t>();
  length = record.get<std::int64_t>();
  ends = record.get_list<std::int64_t>();
  damage = as_text(record.get_bytes());
  constexpr std::int64_t kLongest = std::int64_t{1} << 50;
  RecordReader::expect(sample_rate > 0 && sample_rate <= kMaxSampleRate &&
                       std::isfinite(first_time) && !ends.empty() &&
                       std::ssize(ends) <= packets.size() && std::ranges::is_sorted(ends) &&
                       ends.front() >= 0 && ends.back() <= length && length < kLongest);
  link_starts = find_link_starts(header, packets);
  timeline = Timeline(header, packets, ends, link_starts, sample_rate, first_time);
}

bool AudioIndex::is_valid_as_version_1() const {
  if (header.codec->codec_id == AV_CODEC_ID_OPUS || header.format == "caf") return false;
  if (header.format.starts_with("matroska")) return header.codec->initial_padding == 0;
  if (header.format != "ogg") return true;
  // Version 1 does not mark every link, but a chain shows as a discontinuity or an error. It has a
  // `limit` where the audio is in one page.
  return link_starts.empty() && timeline.is_continuous() && damage.empty() && limit == INT64_MAX;
}

bool AudioIndex::is_worth_saving() const {
  constexpr std::int64_t kShortestSeconds = 20;
  return length >= kShortestSeconds * sample_rate;
}

std::size_t AudioIndex::bytes() const {
  return packets.bytes() + ends.capacity() * sizeof(std::int64_t) +
         link_starts.capacity() * sizeof(int) +
         timeline.segments().capacity() * sizeof(Timeline::Segment);
}

}  // namespace feedline::av
