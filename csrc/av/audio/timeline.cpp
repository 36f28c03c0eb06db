#include "av/audio/timeline.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace feedline::av {
namespace {

// Timestamps are rounded, and those of a live recording jitter. So a small change is followed only
// if it is steady for some packets, and a very small one only if it is sudden too.
constexpr std::size_t kSteadyPackets = 16;
constexpr double kSmallestStepSeconds = 0.002;
constexpr double kLargestSteadyDriftSeconds = 0.01;
constexpr double kLargestDriftSeconds = 0.04;
// Further back than this, the clock has started again.
constexpr double kLongestOverlapSeconds = 0.5;
// A file's very first timestamps may go back without that meaning anything.
constexpr int kPrimingPackets = 8;
constexpr double kFarthest = 0x1p40;

// Formats whose timestamps are the writer's. For the others, FFmpeg makes them by counting.
constexpr std::array<std::string_view, 10> kTimedFormats{"mov,mp4,m4a,3gp,3g2,mj2",
                                                         "asf",
                                                         "matroska,webm",
                                                         "mpegts",
                                                         "mpeg",
                                                         "flv",
                                                         "nut",
                                                         "avi",
                                                         "mxf",
                                                         "ogg"};

struct Stamp {
  int packet;
  std::int64_t decoded;
  double lead;  // of its timestamp over its place among the decoded samples, in seconds
  int link_index;
};

// The first packet of a link that gives samples may give only some, so it is left out.
std::vector<Stamp> stamps_of(const StreamHeader& header, const PacketTable& packets,
                             std::span<const std::int64_t> ends, std::span<const int> link_starts,
                             int sample_rate) {
  std::vector<Stamp> stamps;
  int link_index = 0;
  std::int64_t link_position = 0;
  for (int i = 1; i < std::ssize(ends); ++i) {
    for (; link_index < std::ssize(link_starts) && link_starts[link_index] <= i; ++link_index)
      link_position = ends[i - 1];
    if (ends[i - 1] == link_position || ends[i] == ends[i - 1] || packets[i].pts == AV_NOPTS_VALUE)
      continue;
    stamps.push_back(
        {i, ends[i - 1],
         header.seconds(packets[i].pts) - static_cast<double>(ends[i - 1]) / sample_rate,
         link_index});
  }
  return stamps;
}

// Of the first few packets.
double median_lead(std::span<const Stamp> stamps) {
  std::vector<double> leads;
  for (const Stamp& stamp : stamps) {
    if (stamp.packet - stamps.front().packet >= int{kSteadyPackets} ||
        stamp.link_index != stamps.front().link_index)
      break;
    leads.push_back(stamp.lead);
  }
  std::ranges::sort(leads);
  return leads[leads.size() / 2];
}

std::int64_t offset_near(const PacketTable& packets, std::int64_t packet) {
  return packets[packets.last_with_offset(static_cast<int>(packet))].offset;
}

// Some formats can be joined byte by byte, and each part may start at any time. That differs from a
// long gap in the audio in that no video lies between.
bool is_splice(const StreamHeader& header, const PacketTable& packets,
               std::span<const Stamp> stamps, std::size_t at, double jump, double decoded_seconds) {
  constexpr double kShortestJumpSeconds = 30;
  constexpr double kLeastShareOfVideo = 0.05;
  if (jump < kShortestJumpSeconds || (header.format != "ogg" && !header.format.starts_with("mpeg")))
    return false;
  // A muxer may hold the last audio before a gap back until its end.
  const int earlier = stamps[at - std::min<std::size_t>(at, 2)].packet;
  const auto between =
      static_cast<double>(offset_near(packets, stamps[at].packet) - offset_near(packets, earlier));
  const auto all = static_cast<double>(offset_near(packets, packets.size() - 1));
  return between < kLeastShareOfVideo * jump * (all - between) / decoded_seconds;
}

// By how much to change `lead` at this stamp, if at all.
double step_at(std::span<const Stamp> stamps, std::size_t at, double lead, double tolerance) {
  if (std::abs(stamps[at].lead - lead) <= tolerance) return 0;
  const auto coming = stamps.subspan(at, std::min(kSteadyPackets, stamps.size() - at));
  const auto [least, most] = std::ranges::minmax(coming, {}, &Stamp::lead);
  const double step = std::clamp(lead, least.lead, most.lead) - lead;
  if (std::abs(step) > std::max(kLargestDriftSeconds, tolerance)) return step;
  const double before = stamps[at - std::min(at, kSteadyPackets)].lead;
  const bool is_sudden = std::abs(stamps[at].lead - before) > tolerance;
  const bool is_steady = coming.size() == kSteadyPackets && most.lead - least.lead <= tolerance;
  const bool matters = is_sudden || std::abs(step) > kLargestSteadyDriftSeconds;
  return matters && is_steady ? stamps[at].lead - lead : 0;
}

}  // namespace

Timeline::Timeline(const StreamHeader& header, const PacketTable& packets,
                   std::span<const std::int64_t> ends, std::span<const int> link_starts,
                   int sample_rate, double first_time)
    : Timeline(first_time) {
  if (std::ranges::find(kTimedFormats, header.format) == kTimedFormats.end()) return;
  const std::vector<Stamp> stamps = stamps_of(header, packets, ends, link_starts, sample_rate);
  if (stamps.empty()) return;
  const double tolerance = std::max(kSmallestStepSeconds, 1.5 * header.seconds(1));
  const double decoded_seconds = static_cast<double>(ends.back()) / sample_rate;
  // A codec's delay can set all its timestamps off by a little.
  double bias = stamps.front().lead - first_time;
  if (std::abs(bias) > kLargestDriftSeconds) bias = 0;
  double lead = first_time + bias;
  for (std::size_t at = 0; at < stamps.size(); ++at) {
    const Stamp& stamp = stamps[at];
    const std::int64_t unmoved = played_length(stamp.decoded);
    // The next stamp must agree, so that one that is wrong does nothing.
    const double next = stamps[std::min(at + 1, stamps.size() - 1)].lead;
    const double jump =
        std::clamp(lead, std::min(stamp.lead, next), std::max(stamp.lead, next)) - lead;
    const bool is_back_at_start =
        jump < -kLargestDriftSeconds && stamp.packet - clocks_.back().packet > kPrimingPackets &&
        header.seconds(packets[stamp.packet].pts) < clocks_.back().time + kLargestDriftSeconds;
    const bool starts_link = stamp.link_index != (at > 0 ? stamps[at - 1].link_index : 0);
    if (starts_link || jump < -kLongestOverlapSeconds || is_back_at_start ||
        is_splice(header, packets, stamps, at, jump, decoded_seconds)) {
      lead = median_lead(std::span(stamps).subspan(at));
      clocks_.push_back({lead - bias + static_cast<double>(stamp.decoded) / sample_rate,
                         static_cast<double>(unmoved) / sample_rate, stamp.packet});
      continue;
    }
    const auto link_end =
        std::ranges::upper_bound(stamps, stamp.link_index, {}, &Stamp::link_index);
    const double step = step_at({stamps.begin(), link_end}, at, lead, tolerance);
    if (step == 0) continue;
    lead += step;
    const double moved = static_cast<double>(unmoved) + step * sample_rate;
    const std::int64_t played = std::llround(std::clamp(moved, 0.0, kFarthest));
    while (!segments_.empty() && segments_.back().played >= played) segments_.pop_back();
    segments_.push_back({stamp.decoded, played});
  }
}

// Of several clocks, it takes the one that shows this time nearest to the moment's byte.
double Timeline::seconds_at(Moment moment, const StreamHeader& header,
                            const PacketTable& packets) const {
  const auto distance = [&](const Clock& clock) {
    const auto first = packets.entries.begin() + clock.packet;
    const auto end = &clock == &clocks_.back() ? packets.entries.end()
                                               : packets.entries.begin() + (&clock)[1].packet;
    // Packets with no timestamp of their own go with the one before.
    const auto found = std::partition_point(first, end - 1, [&](const PacketTable::Entry& entry) {
      const PacketTable::Entry* timed = &entry;
      while (timed != &*first && timed->pts == AV_NOPTS_VALUE) --timed;
      return header.seconds(timed->pts) < moment.time;
    });
    return std::abs(offset_near(packets, found - packets.entries.begin()) - moment.offset);
  };
  const Clock& clock =
      clocks_.size() == 1 ? clocks_.front() : *std::ranges::min_element(clocks_, {}, distance);
  return clock.seconds + moment.time - clock.time;
}

}  // namespace feedline::av
