#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "av/packet_table.h"

namespace feedline::av {

// A time on a file's clock, and a byte near which it applies, since a clock may start again.
struct Moment {
  double time;
  std::int64_t offset;
};

// Where decoded samples are played. Timestamps leave gaps between them, and where recordings were
// joined, make them overlap.
class Timeline {
 public:
  // From `decoded` on, samples are played from `played` on, until the next segment takes over.
  struct Segment {
    std::int64_t decoded;
    std::int64_t played;
  };

  // Each sample follows the one before.
  explicit Timeline(double first_time = 0) : clocks_{{first_time, 0, 0}} {}
  // `ends` has the count of decoded samples after each packet. The clock starts again at each
  // packet in `link_starts`.
  Timeline(const StreamHeader& header, const PacketTable& packets,
           std::span<const std::int64_t> ends, std::span<const int> link_starts, int sample_rate,
           double first_time);

  const std::vector<Segment>& segments() const { return segments_; }
  // Whether the timestamps have no gap, overlap or restart.
  bool is_continuous() const {
    return clocks_.size() == 1 && segments_.size() == 1 && segments_.front().decoded == 0;
  }
  std::int64_t played_length(std::int64_t decoded) const {
    return segments_.back().played + decoded - segments_.back().decoded;
  }
  // In seconds from the first sample.
  double seconds_at(Moment moment, const StreamHeader& header, const PacketTable& packets) const;

 private:
  struct Clock {
    double time;
    double seconds;  // from the first sample
    int packet;
  };

  std::vector<Segment> segments_{{0, 0}};
  std::vector<Clock> clocks_;
};

}  // namespace feedline::av
