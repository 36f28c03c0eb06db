#pragma once

#include <cstdint>

#include "av/stream_header.h"

namespace feedline::av {

// What a packet tells of its samples without being decoded.
struct Claim {
  enum Kind : std::uint8_t {
    kNothing,
    kSamples,  // `value` of them
    kShape,    // as many as any other packet with this `value`
  };
  Kind kind = kNothing;
  std::int32_t value = 0;
};

// Give it a stream's packets in order. Timestamps are no help: they have gaps, and are rounded.
class PacketLengths {
 public:
  explicit PacketLengths(const StreamHeader& header);

  // `bytes` is empty if the packet's data was not read.
  Claim claim_of(const AVPacket& packet, ByteSpan bytes);
  // False once the decoder's parameters have changed on the way, other than between Ogg links. Then
  // no packet may be passed over.
  bool is_one_stream() const { return is_one_stream_; }

 private:
  Claim vorbis_claim(ByteSpan bytes);
  Claim opus_claim(const AVPacket& packet, ByteSpan bytes);

  const StreamHeader& header_;
  Handle<AVVorbisParseContext, av_vorbis_parse_free> vorbis_;
  std::int64_t last_duration_ = 0;
  bool is_first_ = true;
  bool is_one_stream_ = true;
};

// From the first two bytes of a packet that is not empty: RFC 6716, section 3.1.
int count_opus_samples(ByteSpan packet);

// Of a packet that begins with the header of an MPEG audio frame.
Claim mpeg_audio_claim(ByteSpan bytes);

}  // namespace feedline::av
