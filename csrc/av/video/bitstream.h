#pragma once

#include "av/ffmpeg.h"

namespace feedline::av {

// Whether no other frame depends on this packet. False when in doubt.
bool is_disposable(const AVCodecParameters& codec, ByteSpan packet);

// Whether this packet only updates a reference picture, and shows nothing.
bool is_hidden(const AVCodecParameters& codec, ByteSpan packet);

// Whether only the stream's first packet says how the encoder departed from the standard.
bool needs_first_packet(const AVCodecParameters& codec);

// As a keyframe, such a packet opens a GOP whose frames may refer to the one before.
bool is_h264_without_idr(const AVCodecParameters& codec, ByteSpan packet);

// Whether the packet that begins with these bytes needs an earlier frame. With intra refresh, even
// a keyframe does, and a player shows nothing until the picture is whole. False when in doubt.
bool is_predicted_h264(const AVCodecParameters& codec, ByteSpan start);

}  // namespace feedline::av
