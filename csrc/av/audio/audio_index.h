#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "av/audio/timeline.h"
#include "av/index_store.h"

namespace feedline::av {

// Every packet of an audio stream, and how many samples have come out after it.
struct AudioIndex final : StreamIndex {
  void scan(Demuxer& demuxer, const Input& input, Survey survey) override;
  // After the packets: the fields below in their order, up to `damage`.
  void save(RecordWriter& record) const override;
  void load(RecordReader& record) override;
  bool is_worth_saving() const override;
  bool is_valid_as_version_1() const override;
  std::size_t bytes() const override;

  int sample_rate = 0;
  double first_time = 0;           // of the first sample, on the file's clock
  std::int64_t limit = INT64_MAX;  // past which the decoder's samples are not played
  std::int64_t length = 0;         // of the decoded samples, up to any damage
  std::vector<std::int64_t> ends;  // by packet, up to any damage
  std::string damage;              // what ends it early, if anything
  std::vector<int> link_starts;    // the first packet of each Ogg link but the first
  Timeline timeline;
};

}  // namespace feedline::av
