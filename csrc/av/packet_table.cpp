#include "av/packet_table.h"

#include <algorithm>
#include <array>
#include <optional>

#include "av/read_ahead.h"
#include "core/limits.h"

namespace feedline::av {
namespace {

constexpr std::array kKeptSideData{AV_PKT_DATA_NEW_EXTRADATA, AV_PKT_DATA_PALETTE,
                                   AV_PKT_DATA_SKIP_SAMPLES};
constexpr std::int64_t kLargestOffset = std::int64_t{1} << 60;

// Finds packets' bytes in the file. It needs no knowledge of the container to be right, since any
// place that holds the same bytes will do.
class Locator {
 public:
  explicit Locator(Reader& reader) : size_(reader.size()), file_(reader) {}

  // Returns the offset of its first byte, and adds extents if it is in several pieces.
  std::optional<std::int64_t> locate(const AVPacket& packet, int number,
                                     std::vector<PacketTable::Extent>& extents) {
    const ByteSpan bytes = bytes_of(packet);
    if (packet.pos > cursor_ && packet.pos < cursor_ + kHeaderBytes && find(bytes, 0)) {
      return cursor_ - packet.size;
    }
    cursor_ = std::max(cursor_, packet.pos);
    if (find(bytes, kHeaderBytes)) return cursor_ - packet.size;
    const std::size_t first = extents.size();
    for (std::size_t at = 0; at < bytes.size(); at += kOggSegment) {
      const ByteSpan piece = bytes.subspan(at, std::min(kOggSegment, bytes.size() - at));
      if (!find(piece, kHeaderBytes) && !find(piece, kPagesBetween)) return std::nullopt;
      const auto size = static_cast<std::int32_t>(piece.size());
      if (at > 0 && extents.back().offset + extents.back().size == cursor_ - size) {
        extents.back().size += size;
      } else {
        extents.push_back({cursor_ - size, size, number});
      }
    }
    return extents[first].offset;
  }

 private:
  static constexpr std::int64_t kHeaderBytes = 1024;
  static constexpr std::int64_t kPagesBetween = 512 << 10;
  static constexpr std::int64_t kAhead = 128 << 10;
  static constexpr std::size_t kOggSegment = 255;

  // Looks at most `slack` bytes past the cursor, and moves it to the end of what it finds.
  bool find(ByteSpan bytes, std::int64_t slack) {
    const std::int64_t size = std::min(std::ssize(bytes) + slack, size_ - cursor_);
    if (size < std::ssize(bytes)) return false;
    const std::size_t at = as_text(file_.view(cursor_, size, kAhead)).find(as_text(bytes));
    if (at == std::string_view::npos) return false;
    cursor_ += static_cast<std::int64_t>(at + bytes.size());
    return true;
  }

  std::int64_t size_;
  ReadAhead file_;
  std::int64_t cursor_ = 0;
};

PacketTable::Entry entry_for(const AVPacket& packet, const StreamHeader& header) {
  std::uint32_t flags = 0;
  if ((packet.flags & AV_PKT_FLAG_KEY) != 0) flags |= PacketTable::kKey;
  if ((packet.flags & AV_PKT_FLAG_DISCARD) != 0) flags |= PacketTable::kHidden;
  // A transport stream also flags a packet where two recordings were joined.
  if ((packet.flags & AV_PKT_FLAG_CORRUPT) != 0 && header.format != "mpegts")
    flags |= PacketTable::kCorrupt;
  return {packet.pts, packet.dts, packet.pos, packet.size, flags};
}

template <typename Part>
std::span<const Part> those_of(int packet, const std::vector<Part>& parts) {
  return {std::ranges::lower_bound(parts, packet, {}, &Part::packet),
          std::ranges::upper_bound(parts, packet, {}, &Part::packet)};
}

}  // namespace

void PacketTable::scan(Demuxer& demuxer, Reader& reader, const Visit& visit) {
  const bool has_data = !demuxer.container().has_sample_table;
  if (has_data) {
    reader.require(0, reader.size());
  } else {
    demuxer.stop_reading_data();
  }
  Locator locator(reader);
  std::vector<std::int64_t> demuxers_offsets;
  const Packet packet = make_packet();
  while (demuxer.read(*packet)) {
    check_frame_count(entries.size() + 1);
    Entry entry = entry_for(*packet, demuxer.header());
    if (has_data && is_in_place) {
      if (const auto offset = locator.locate(*packet, size(), extents)) {
        demuxers_offsets.push_back(std::exchange(entry.offset, *offset));
      } else {
        is_in_place = false;
        extents.clear();
        for (int i = 0; i < size(); ++i) entries[i].offset = demuxers_offsets[i];
      }
    }
    visit(*packet, entry);
    for (const AVPacketSideData& each : std::span(packet->side_data, packet->side_data_elems)) {
      if (std::ranges::find(kKeptSideData, each.type) == kKeptSideData.end()) continue;
      side_data.push_back({size(), each.type, std::string(as_text({each.data, each.size}))});
    }
    entries.push_back(entry);
  }
  entries.shrink_to_fit();
}

void PacketTable::save(RecordWriter& record) const {
  record.put(static_cast<std::uint8_t>(is_in_place));
  record.put_list(entries);
  record.put_list(extents);
  record.put(std::uint64_t{side_data.size()});
  for (const SideData& each : side_data) {
    record.put(each.packet);
    record.put(static_cast<std::uint8_t>(std::ranges::find(kKeptSideData, each.type) -
                                         kKeptSideData.begin()));
    record.put_list(each.bytes);
  }
}

PacketTable PacketTable::load(RecordReader& record) {
  PacketTable table;
  table.is_in_place = record.get<std::uint8_t>() != 0;
  table.entries = record.get_list<Entry>();
  table.extents = record.get_list<Extent>();
  for (auto count = record.get<std::uint64_t>(); count > 0; --count) {
    const auto packet = record.get<std::int32_t>();
    const auto type = record.get<std::uint8_t>();
    RecordReader::expect(type < kKeptSideData.size());
    table.side_data.push_back(
        {packet, kKeptSideData[type], std::string(as_text(record.get_bytes()))});
  }
  const auto is_in_file = [&](const auto& part) {
    return part.size > 0 && part.offset < kLargestOffset &&
           part.offset >= (table.is_in_place ? 0 : -1);
  };
  RecordReader::expect(std::ranges::all_of(table.entries, is_in_file) &&
                       std::ranges::all_of(table.extents, is_in_file));
  return table;
}

std::span<const PacketTable::SideData> PacketTable::side_data_of(int number) const {
  return those_of(number, side_data);
}

std::span<const PacketTable::Extent> PacketTable::extents_of(int number) const {
  return those_of(number, extents);
}

std::optional<ByteSpan> PacketTable::get_new_extradata(int packet_index) const {
  for (const SideData& candidate : side_data_of(packet_index)) {
    if (candidate.type == AV_PKT_DATA_NEW_EXTRADATA) return as_bytes(candidate.bytes);
  }
  return std::nullopt;
}

std::size_t PacketTable::bytes() const {
  std::size_t total = entries.capacity() * sizeof(Entry) + extents.capacity() * sizeof(Extent);
  for (const SideData& each : side_data) total += sizeof each + each.bytes.size();
  return total;
}

}  // namespace feedline::av
