#include "av/packets.h"

#include <algorithm>

#include "core/error.h"

namespace feedline::av {
namespace {

// Reading this many packets in vain costs less than a seek.
constexpr int kWorthSeeking = 64;
// Packets that are small and close together are read several at a time.
constexpr std::int64_t kNear = 4 << 10;
constexpr std::int64_t kAhead = 32 << 10;

[[noreturn]] void throw_differs() {
  throw DecodeError("the file reads differently the second time: it is damaged, or changing");
}

}  // namespace

void Packets::require(int first, int last) {
  if (!table_.is_in_place) return reader_.require(0, reader_.size());
  std::int64_t begin = reader_.size();
  std::int64_t end = 0;
  for (const auto& entry : std::span(table_.entries).subspan(first, last - first + 1)) {
    begin = std::min(begin, entry.offset);
    end = std::max(end, entry.offset + entry.size);
  }
  reader_.require(begin, end - begin);
}

AVPacket& Packets::get(int number) {
  const bool follows = number == current_ + 1;
  if (table_.is_in_place) {
    read_in_place(number);
  } else {
    read_through_demuxer(number);
  }
  add_side_data(number, follows);
  const PacketTable::Entry& entry = table_[number];
  packet_->pts = entry.pts;
  packet_->dts = entry.dts;
  packet_->flags = (entry.is(PacketTable::kKey) ? AV_PKT_FLAG_KEY : 0) |
                   (entry.is(PacketTable::kHidden) ? AV_PKT_FLAG_DISCARD : 0);
  return *packet_;
}

// After a jump, the decoder also needs the last parameters and palette that came on the way.
void Packets::add_side_data(int number, bool follows) {
  av_packet_free_side_data(packet_.get());
  auto at = std::ranges::upper_bound(table_.side_data, number, {}, &PacketTable::SideData::packet);
  while (at != table_.side_data.begin()) {
    const auto& [packet, type, bytes] = *--at;
    if (packet != number && follows) break;
    const bool lasts = type != AV_PKT_DATA_SKIP_SAMPLES;
    if ((packet == number || lasts) &&
        av_packet_get_side_data(packet_.get(), type, nullptr) == nullptr) {
      std::ranges::copy(bytes,
                        allocated(av_packet_new_side_data(packet_.get(), type, bytes.size())));
    }
  }
}

void Packets::read_in_place(int number) {
  task_.check_cancelled();
  const PacketTable::Entry& entry = table_[number];
  av_packet_unref(packet_.get());
  check(av_new_packet(packet_.get(), entry.size), "cannot hold a frame");
  std::span<std::uint8_t> into(packet_->data, entry.size);
  const auto extents = table_.extents_of(number);
  for (const PacketTable::Extent& extent : extents) {
    if (extent.size > std::ssize(into)) throw_differs();
    reader_.read_exactly(extent.offset, into.first(extent.size));
    into = into.subspan(extent.size);
  }
  if (!extents.empty()) {
    if (!into.empty()) throw_differs();
  } else if (entry.size < kNear) {
    const bool has_neighbour =
        number + 1 < table_.size() && table_[number + 1].offset - entry.offset < kNear;
    std::ranges::copy(file_.view(entry.offset, entry.size, has_neighbour ? kAhead : 0),
                      into.data());
  } else {
    reader_.read_exactly(entry.offset, into);
  }
  current_ = number;
}

// Where a seek lands is never trusted: the packet there is looked up in the table.
void Packets::read_through_demuxer(int number) {
  if (!demuxer_) open_demuxer();
  const bool is_near = number > current_ && number - current_ <= kWorthSeeking;
  if (!is_near && !seek_to_or_before(number)) open_demuxer();
  while (current_ < number) {
    if (!demuxer_->read(*packet_) || packet_->size != table_[++current_].size) throw_differs();
  }
}

void Packets::open_demuxer() {
  reader_.require(0, reader_.size());
  demuxer_ = std::make_unique<Demuxer>(reader_, task_, header_.codec->codec_type, header_.index);
  current_ = -1;
}

bool Packets::seek_to_or_before(int number) {
  number = table_.last_with_offset(number);
  const PacketTable::Entry& wanted = table_[number];
  const std::int64_t time = wanted.dts != AV_NOPTS_VALUE ? wanted.dts : wanted.pts;
  if (number < kWorthSeeking || time == AV_NOPTS_VALUE || !demuxer_->seek(time)) return false;
  // The first packet after a seek may be a fragment.
  for (int attempt = 0; attempt < 2 && demuxer_->read(*packet_); ++attempt) {
    for (current_ = number; current_ >= 0; --current_) {
      if (is_current(current_)) return true;
    }
  }
  return false;
}

bool Packets::is_current(int number) const {
  const PacketTable::Entry& entry = table_[number];
  return entry.offset >= 0 && entry.offset == packet_->pos && entry.size == packet_->size &&
         entry.pts == packet_->pts;
}

}  // namespace feedline::av
