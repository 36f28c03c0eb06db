#pragma once

#include <cstdint>

#include "av/packet_table.h"

namespace feedline::av {

// The contents of AV_PKT_DATA_SKIP_SAMPLES, in decoded samples.
struct PacketTrim {
  std::int64_t start_count = 0;  // may extend into the following packets
  std::int64_t end_count = 0;

  bool operator==(const PacketTrim&) const = default;
};

PacketTrim get_trim(const AVPacket& packet);

// Makes each packet's trim describe the encoder delay and padding that the file records. FFmpeg's
// demuxers omit or miscalculate some of them, depending on the version.
class TrimNormalizer {
 public:
  // `packets` is the table that the scan is filling.
  TrimNormalizer(const Demuxer& demuxer, Reader& reader, PacketTable& packets)
      : header_(demuxer.header()),
        container_(demuxer.container()),
        reader_(reader),
        packets_(packets) {}

  // Call it for each packet in order. May also shift timestamps.
  void normalize_packet(AVPacket& packet, PacketTable::Entry& entry);
  // Call it after the last packet. Opus in MP4 records its padding as a shorter last sample.
  void trim_last_packet(Task& task);

 private:
  std::int64_t compute_matroska_delay() const;
  void align_first_ogg_page(const AVPacket& packet, bool starts_link);

  const StreamHeader& header_;
  const Container& container_;
  Reader& reader_;
  PacketTable& packets_;
  std::int64_t timestamp_shift_ = 0;
  // Of the current Ogg link. The page offset is -1 once its timestamps are aligned.
  int link_start_ = 0;
  std::int64_t first_page_offset_ = -1;
  std::int64_t expected_pts_ = 0;
};

}  // namespace feedline::av
