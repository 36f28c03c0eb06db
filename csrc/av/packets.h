#pragma once

#include <climits>
#include <memory>

#include "av/packet_table.h"
#include "av/read_ahead.h"

namespace feedline::av {

// Fetches the packets of a table by number. Going forward by one is cheapest.
class Packets {
 public:
  Packets(Reader& reader, Task& task, const StreamHeader& header, const PacketTable& table)
      : reader_(reader), task_(task), header_(header), table_(table), file_(reader) {}

  // Says that packets `first` to `last` are about to be read.
  void require(int first, int last);
  // Valid until the next call.
  AVPacket& get(int number);

 private:
  void read_in_place(int number);
  void read_through_demuxer(int number);
  void open_demuxer();
  bool seek_to_or_before(int number);
  bool is_current(int number) const;
  void add_side_data(int number, bool follows);

  Reader& reader_;
  Task& task_;
  const StreamHeader& header_;
  const PacketTable& table_;
  ReadAhead file_;
  std::unique_ptr<Demuxer> demuxer_;
  Packet packet_ = make_packet();
  int current_ = INT_MAX - 1;
};

}  // namespace feedline::av
