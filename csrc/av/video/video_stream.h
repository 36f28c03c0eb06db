#pragma once

#include <deque>
#include <optional>
#include <set>
#include <vector>

#include "av/demuxer.h"
#include "av/video/decoder.h"
#include "av/video/selection.h"
#include "av/video/stream_clock.h"
#include "core/column.h"
#include "transform/chain.h"

namespace feedline::av {

// Decodes from start to end, with no index, so the source may be endless and need not seek.
class VideoStream {
 public:
  struct Chunk {
    SharedArray frames;
    std::vector<double> timestamps;
  };

  // Of `selection` it takes the start, and the stride or the rate.
  VideoStream(Reader& reader, Task& task, std::optional<int> stream, Chain chain, std::uint64_t key,
              Selection selection);

  // Returns `count` frames, fewer at the end, or nothing after it. Frames that come before damage
  // are returned first, and the next call throws.
  std::optional<Chunk> read(int count);

 private:
  void decode_more();
  void keep(const AVFrame& frame);
  double nominal_seconds() const;
  void retire(double until);

  Task& task_;
  Demuxer demuxer_;
  VideoDecoder decoder_;
  StreamClock clock_;
  Chain chain_;
  Random random_;
  Selection selection_;
  Packet packet_ = make_packet();
  std::optional<Plan> plan_;
  Size size_;
  struct Ready {
    Frame frame;
    double time;
    std::int64_t repeats;
  };
  std::deque<Ready> ready_;
  Frame on_screen_;  // whether it is chosen depends on when the next comes
  double on_screen_since_ = 0;
  std::int64_t steps_ = 0;         // from the start: frames, or with a rate, its ticks
  std::set<std::int64_t> hidden_;  // timestamps of frames still in the decoder
  std::int64_t shown_ = 0;
  bool ended_ = false;
  std::exception_ptr failure_;
};

}  // namespace feedline::av
