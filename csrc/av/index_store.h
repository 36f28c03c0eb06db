#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "av/packet_table.h"
#include "core/disk_cache.h"

namespace feedline::av {

// One stream of an open file, for one request.
struct Input {
  Reader& reader;
  Task& task;
  std::optional<int> stream;
  DiskCache* cache = nullptr;
};

// Packets usually tell what they hold. A request that finds otherwise asks for the index that a
// whole decode gives. Each request starts from the first kind, so that none depends on another.
enum class Survey : std::uint8_t { kPackets, kDecoding };

// All that random access to a stream needs. Immutable once it is made, and shared by threads.
//
// Version 1 in the disk cache is a record (core/record.h) of the packet table, then of what the
// derived class saves. The header is read from the file again. Audio is stored as version 2, which
// has the same layout, but normalized trims (av/audio/packet_trim.h) and separate Ogg links.
struct StreamIndex {
  virtual ~StreamIndex() = default;

  // Both start with `header` set.
  virtual void scan(Demuxer& demuxer, const Input& input, Survey survey) = 0;
  virtual void load(RecordReader& record) = 0;
  virtual void save(RecordWriter& record) const = 0;
  // Whether making it again costs more than reading it from a disk.
  virtual bool is_worth_saving() const { return true; }
  // After loading version 1 in the absence of version 2: whether a scan would give the same
  // samples.
  virtual bool is_valid_as_version_1() const { return true; }
  virtual std::size_t bytes() const = 0;

  StreamHeader header;
  PacketTable packets;
  bool took_decoding = false;  // of all the stream
  // Of the file that it describes, if that is known, and did not change during the scan.
  std::optional<Checksum> identity;
};

using MakeIndex = std::function<std::unique_ptr<StreamIndex>()>;
// May return null, if the stream needs no index.
using OpenDemuxer = std::function<Demuxer*()>;

// From memory, from the disk cache, or by a scan, which one thread makes while others wait.
std::shared_ptr<const StreamIndex> find_index(const Input& input, AVMediaType type, Survey survey,
                                              const OpenDemuxer& open, const MakeIndex& make);

// Forgets the indexes in memory, and bounds those kept from now on.
void reset_indexes(std::size_t budget);
// How many are in memory, and their bytes.
std::pair<std::size_t, std::size_t> index_usage();

}  // namespace feedline::av
