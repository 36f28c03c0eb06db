#include "av/audio/indexed_frames.h"

#include <algorithm>

namespace feedline::av {
namespace {

// AAC, Opus and others fill some bands from a random generator, whose state depends on all that
// went before. Up to here they are decoded from the start, so that a window equals a slice of the
// whole.
constexpr int kNoisyCodecSeconds = 30;
// But not through more than this of a video's bytes, which a remote file would have to fetch.
constexpr std::int64_t kMostBytesBetween = 256 << 10;
// Opus holds a few samples back in some of its modes.
constexpr int kMostHeldBack = 100;
constexpr int kLongestVorbisBlock = 8192;

bool is_lossless(AVCodecID codec) {
  return (avcodec_descriptor_get(codec)->props & AV_CODEC_PROP_LOSSLESS) != 0 || is_pcm(codec);
}

bool is_noisy(AVCodecID codec) {
  return codec != AV_CODEC_ID_MP3 && codec != AV_CODEC_ID_MP2 && codec != AV_CODEC_ID_VORBIS &&
         !is_lossless(codec);
}

// Lossy decoders need some earlier samples to settle.
int warm_up(AVCodecID codec, int sample_rate) {
  if (is_lossless(codec)) return 0;
  if (codec == AV_CODEC_ID_VORBIS) return kLongestVorbisBlock;
  return codec == AV_CODEC_ID_OPUS ? sample_rate / 2 : sample_rate;
}

}  // namespace

IndexedFrames::IndexedFrames(const Input& input, const AudioIndex& index)
    : AudioFrames(index.header, index.limit),
      index_(index),
      packets_(input.reader, input.task, index.header, index.packets) {
  start();
}

const AVPacket* IndexedFrames::next_packet() {
  const PacketTable& table = index_.packets;
  const std::vector<std::int64_t>& ends = index_.ends;
  if (std::exchange(has_just_jumped_, false) &&
      index_.header.codec->codec_id == AV_CODEC_ID_VORBIS) {
    position_ = ends[next_ - 1];  // its count depended on the packet before the jump
  }
  if (next_ == link_start_ && next_ > 0) position_ = ends[next_ - 1];
  if (next_ > 0 && table[next_ - 1].is(PacketTable::kCounted) &&
      std::abs(position_ - ends[next_ - 1]) > kMostHeldBack) {
    throw Miscounted();
  }
  while (next_ < std::ssize(ends) && table[next_].is(PacketTable::kJunk)) ++next_;
  if (next_ == std::ssize(ends)) return nullptr;
  // Like the stream, a link is entered at its first packet, even on the way to a later one.
  if (const int link_start = find_link_start(std::max(next_, jump_to_));
      link_start != link_start_) {
    next_ = link_start_ = link_start;
    schedule_decoder_restart(table.get_new_extradata(next_).value_or(ByteSpan()));
    return nullptr;
  }
  if (jump_to_ > next_ && next_ > 0 && table[next_].is(PacketTable::kCounted)) {
    position_ += ends[jump_to_ - 1] - ends[next_ - 1];
    next_ = jump_to_;
    has_just_jumped_ = true;
  }
  return &packets_.get(next_++);
}

void IndexedFrames::on_end() {
  if (!index_.damage.empty()) throw DecodeError(index_.damage);
}

void IndexedFrames::approach(std::int64_t begin, std::int64_t end) {
  const AVCodecID codec = index_.header.codec->codec_id;
  if (!is_noisy(codec) || !is_near_start(packet_at(begin))) {
    jump_to_ = std::max(packet_at(begin - warm_up(codec, sample_rate())) - 1, 0);
    while (jump_to_ > next_ && !index_.packets[jump_to_].is(PacketTable::kCounted)) --jump_to_;
  }
  const int last = packet_at(end);
  packets_.require(std::min(std::max(jump_to_, next_), last), last);
}

// Returns -1 for a packet of the first link.
int IndexedFrames::find_link_start(int packet_index) const {
  const auto next_link = std::ranges::upper_bound(index_.link_starts, packet_index);
  return next_link == index_.link_starts.begin() ? -1 : *std::prev(next_link);
}

bool IndexedFrames::is_near_start(int packet) const {
  const PacketTable& table = index_.packets;
  if (packet > 0 && index_.ends[packet - 1] > std::int64_t{kNoisyCodecSeconds} * sample_rate())
    return false;
  std::int64_t between = table[packet].offset - table[0].offset;
  for (int i = 0; i < packet; ++i) between -= table[i].size;
  return !table.is_in_place || between <= kMostBytesBetween;
}

int IndexedFrames::packet_at(std::int64_t position) const {
  return static_cast<int>(std::upper_bound(index_.ends.begin(), index_.ends.end() - 1, position) -
                          index_.ends.begin());
}

}  // namespace feedline::av
