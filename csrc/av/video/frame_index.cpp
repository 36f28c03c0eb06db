#include "av/video/frame_index.h"

#include <algorithm>
#include <climits>
#include <numeric>
#include <utility>

#include "av/packets.h"
#include "av/video/bitstream.h"
#include "av/video/decoder.h"

namespace feedline::av {
namespace {

using Entry = PacketTable::Entry;

constexpr int kDeepestReorder = 16;

bool is_increasing(const std::vector<std::int64_t>& ticks) {
  return ticks.front() != AV_NOPTS_VALUE &&
         std::ranges::adjacent_find(ticks, std::greater_equal()) == ticks.end();
}

double frame_seconds(std::initializer_list<AVRational> rates) {
  for (const AVRational rate : rates) {
    if (rate.num > 0 && rate.den > 0) return 1 / av_q2d(rate);
  }
  return 1 / kAssumedFrameRate;
}

// Enough to reach the first slice, past an encoder's notes.
std::vector<std::uint8_t> start_of(const AVPacket& packet, Reader& reader) {
  std::vector<std::uint8_t> bytes(std::min(packet.size, 2048));
  reader.read_exactly(packet.pos, bytes);
  return bytes;
}

}  // namespace

std::shared_ptr<const FrameIndex> FrameIndex::of(const Input& input, Survey survey) {
  std::optional<Demuxer> demuxer;
  return std::static_pointer_cast<const FrameIndex>(find_index(
      input, AVMEDIA_TYPE_VIDEO, survey,
      [&] { return &demuxer.emplace(input.reader, input.task, AVMEDIA_TYPE_VIDEO, input.stream); },
      [] { return std::make_unique<FrameIndex>(); }));
}

void FrameIndex::scan(Demuxer& demuxer, const Input& input, Survey survey) {
  const AVCodecParameters& codec = *header.codec;
  const bool has_data = !demuxer.container().has_sample_table;
  packets.scan(demuxer, input.reader, [&](const AVPacket& packet, Entry& entry) {
    if (has_data && is_hidden(codec, bytes_of(packet))) entry.flags |= PacketTable::kHidden;
    if (entry.is(PacketTable::kKey) && packets.size() == 0 && codec.codec_id == AV_CODEC_ID_H264 &&
        is_predicted_h264(codec, has_data ? bytes_of(packet) : start_of(packet, input.reader))) {
      entry.flags &= ~PacketTable::kKey;
    }
  });
  packet_of = candidates();
  if (packet_of.empty()) throw DecodeError("the video stream has no frames");
  if (survey == Survey::kPackets && timestamps_suffice()) {
    std::ranges::sort(packet_of, {}, [&](int i) { return packets[i].pts; });
  } else {
    order_by_decoding(input);
  }
  number_frames();
  time_frames();
}

void FrameIndex::save(RecordWriter& record) const {
  record.put(static_cast<std::uint8_t>(took_decoding));
  record.put(codec_rate_);
  record.put_list(packet_of);
}

void FrameIndex::load(RecordReader& record) {
  took_decoding = record.get<std::uint8_t>() != 0;
  codec_rate_ = record.get<AVRational>();
  packet_of = record.get_list<int>();
  RecordReader::expect(!packet_of.empty() && std::ranges::all_of(packet_of, [&](int packet) {
    return packet >= 0 && packet < packets.size();
  }));
  number_frames();
  time_frames();
}

std::size_t FrameIndex::bytes() const {
  std::size_t total = packets.bytes() + timing.times.capacity() * sizeof(double);
  for (const auto* list :
       {&frame_of, &packet_of, &entry_points_, &first_reached_, &timing.keyframes})
    total += list->capacity() * sizeof(int);
  return total;
}

std::vector<int> FrameIndex::candidates() const {
  std::vector<int> shown;
  shown.reserve(packets.size());
  for (int i = 0; i < packets.size(); ++i) {
    if (!packets[i].is(PacketTable::kHidden)) shown.push_back(i);
  }
  return shown;
}

bool FrameIndex::timestamps_suffice() const {
  // MPEG-4 repeats a frame with an empty one, for which a decoder gives nothing.
  constexpr int kLargestEmptyFrame = 10;
  if (!packets[0].is(PacketTable::kKey)) return false;
  std::vector<std::int64_t> ticks;
  for (const int i : packet_of) {
    const Entry& packet = packets[i];
    // Frames before the first keyframe refer to ones that were cut off.
    if (packet.pts == AV_NOPTS_VALUE || packet.pts < packets[0].pts) return false;
    if (header.codec->codec_id == AV_CODEC_ID_MPEG4 && packet.size <= kLargestEmptyFrame)
      return false;
    // Further back than frames are ever reordered, the clock has jumped.
    const std::size_t far_back = std::size_t{16} * kDeepestReorder;
    if (ticks.size() >= far_back && packet.pts < ticks[ticks.size() - far_back]) return false;
    if (packet.is(PacketTable::kKey) && !ticks.empty() && packet.pts < ticks.back()) return false;
    ticks.push_back(packet.pts);
  }
  std::ranges::sort(ticks);
  return is_increasing(ticks);
}

void FrameIndex::order_by_decoding(const Input& input) {
  const int count = packets.size();
  Packets source(input.reader, input.task, header, packets);
  source.require(0, count - 1);
  VideoDecoder decoder(header);
  decoder.decode_for_order_only();
  packet_of.clear();
  const auto damaged = [&] { return Damaged(static_cast<int>(packet_of.size())); };
  std::vector<bool> seen(count);
  const auto note = [&](const AVFrame& frame) {
    if (frame.pts < 0 || frame.pts >= count || seen[frame.pts]) throw damaged();
    seen[frame.pts] = true;
    if (!packets[frame.pts].is(PacketTable::kHidden))
      packet_of.push_back(static_cast<int>(frame.pts));
  };
  for (int number = 0; number <= count; ++number) {
    // A recording may start with frames that cannot be decoded. A later loss would shift the rest.
    const bool has_begun = !packet_of.empty();
    const AVPacket* packet = number < count ? &numbered(source.get(number), number) : nullptr;
    if (decoder.decode(packet, note) < 0 && has_begun) throw damaged();
  }
  if (packet_of.empty()) throw DecodeError("no frame of the video can be decoded");
  codec_rate_ = decoder->framerate;
  took_decoding = true;
}

void FrameIndex::number_frames() {
  frame_of.assign(packets.size(), kNotShown);
  for (int frame = 0; frame < std::ssize(packet_of); ++frame) {
    frame_of[packet_of[frame]] = frame;
    if (packets[packet_of[frame]].is(PacketTable::kKey)) timing.keyframes.push_back(frame);
  }
  entry_points_ = {0};
  first_reached_ = {0};
  int highest = -1;
  for (int i = 0; i < packets.size(); ++i) {
    const int frame = frame_of[i];
    if (packets[i].is(PacketTable::kKey) && i > 0) {
      entry_points_.push_back(i);
      first_reached_.push_back(std::max(frame, highest + 1));
    }
    if (frame != kNotShown && frame < highest) {
      const auto recent = std::span(frame_of).first(i).last(std::min(i, 2 * kDeepestReorder));
      const auto later = std::ranges::count_if(recent, [&](int other) { return other > frame; });
      reorder_depth = std::clamp(static_cast<int>(later), reorder_depth, kDeepestReorder);
    }
    highest = std::max(highest, frame);
  }
}

void FrameIndex::time_frames() {
  const double nominal = frame_seconds({codec_rate_, header.mean_rate, header.base_rate});
  std::vector<std::int64_t> ticks(packet_of.size());
  std::vector<int> order = packet_of;
  for (const auto clock : {&Entry::pts, &Entry::dts}) {
    // In the file's order, decoding times are as far apart as showing times.
    if (clock == &Entry::dts) std::ranges::sort(order);
    std::ranges::transform(order, ticks.begin(), [&](int i) { return packets[i].*clock; });
    if (!is_increasing(ticks)) continue;
    set_times(ticks, header.time_base, nominal);
    // They may be earlier, though, by the wait for B-frames.
    first_time_ = stamps_rise() ? stamped_time(0) : header.seconds(ticks.front());
    return;
  }
  std::iota(ticks.begin(), ticks.end(), 0);
  set_times(ticks, av_d2q(nominal, INT_MAX), nominal);
}

void FrameIndex::set_times(const std::vector<std::int64_t>& ticks, AVRational unit,
                           double lone_frame_seconds) {
  const auto first = static_cast<double>(ticks.front());
  timing.times.reserve(ticks.size());
  for (const std::int64_t tick : ticks)
    timing.times.push_back((static_cast<double>(tick) - first) * unit.num / unit.den);
  // The last frame is taken to last as long as the others do on average.
  timing.duration = frame_count() > 1 ? timing.times.back() * frame_count() / (frame_count() - 1)
                                      : lone_frame_seconds;
}

int FrameIndex::start_for(int frame) const {
  auto at = std::ranges::upper_bound(entry_points_, packet_of[frame]) - entry_points_.begin() - 1;
  while (at > 0 && first_reached_[at] > frame) --at;
  return entry_points_[at];
}

bool FrameIndex::marks_keyframes() const {
  const AVCodecDescriptor* codec = avcodec_descriptor_get(header.codec->codec_id);
  return std::ssize(entry_points_) < packets.size() ||
         (codec != nullptr && (codec->props & AV_CODEC_PROP_INTRA_ONLY) != 0);
}

double FrameIndex::clock_time(int frame) const {
  return first_time_ ? *first_time_ + timing.times[frame] : stamped_time(frame);
}

// Whether some frames have showing times, and those are in order.
bool FrameIndex::stamps_rise() const {
  if (header.format == "avi") return false;  // it stores none, and FFmpeg guesses some
  std::int64_t last = AV_NOPTS_VALUE;
  for (const int i : packet_of) {
    if (packets[i].pts == AV_NOPTS_VALUE) continue;
    if (packets[i].pts <= std::exchange(last, packets[i].pts)) return false;
  }
  return last != AV_NOPTS_VALUE;
}

// MPEG-PS gives only some frames a showing time. The others count from the last that has one, since
// a later one may lie beyond a join.
double FrameIndex::stamped_time(int frame) const {
  const auto stamp = [&](int other) { return packets[packet_of[other]].pts; };
  int anchor = frame;
  while (anchor > 0 && stamp(anchor) == AV_NOPTS_VALUE) --anchor;
  while (anchor < frame_count() && stamp(anchor) == AV_NOPTS_VALUE) ++anchor;
  if (anchor == frame_count()) return timing.times[frame];
  return header.seconds(stamp(anchor)) + (timing.times[frame] - timing.times[anchor]);
}

}  // namespace feedline::av
