#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "av/demuxer.h"
#include "core/record.h"

namespace feedline::av {

// Every packet of one stream, in the file's order.
struct PacketTable {
  enum Flag : std::uint32_t {
    kKey = 1,
    kCorrupt = 2,
    kHidden = 4,    // decoded, but not shown or played
    kJunk = 8,      // not for the decoder at all
    kCounted = 16,  // audio that a decoder may start at or pass over
  };
  struct Entry {
    std::int64_t pts;
    std::int64_t dts;
    std::int64_t offset;
    std::int32_t size;
    std::uint32_t flags;

    bool is(Flag flag) const { return (flags & flag) != 0; }
  };
  // A part of a packet that does not lie in one piece, as across two pages of Ogg.
  struct Extent {
    std::int64_t offset;
    std::int32_t size;
    std::int32_t packet;
  };
  struct SideData {
    std::int32_t packet;
    AVPacketSideDataType type;
    std::string bytes;
  };
  // May change the packet's side data and the entry's flags. With a sample table there is no data.
  using Visit = std::function<void(AVPacket&, Entry&)>;

  // Reads all packets, or only the sample table if there is one. After an error, the table has the
  // packets that came before it.
  void scan(Demuxer& demuxer, Reader& reader, const Visit& visit);
  void save(RecordWriter& record) const;
  static PacketTable load(RecordReader& record);

  int size() const { return static_cast<int>(entries.size()); }
  const Entry& operator[](std::int64_t number) const { return entries[number]; }
  // This packet, or the nearest before it whose offset is known. Of the audio frames in one packet
  // of a transport stream, only the first has one.
  int last_with_offset(int number) const {
    while (number > 0 && entries[number].offset < 0) --number;
    return number;
  }
  std::span<const SideData> side_data_of(int number) const;
  std::span<const Extent> extents_of(int number) const;
  // The codec parameters that take effect at this packet, if any.
  std::optional<ByteSpan> get_new_extradata(int packet_index) const;
  std::size_t bytes() const;

  std::vector<Entry> entries;
  std::vector<Extent> extents;      // by packet
  std::vector<SideData> side_data;  // by packet
  // Whether the packets' own bytes are at their offsets. If not, only a demuxer can put them
  // together, and the offsets are its own.
  bool is_in_place = true;
};

}  // namespace feedline::av
