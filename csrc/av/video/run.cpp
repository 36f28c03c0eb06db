#include "av/video/run.h"

#include "av/compat.h"
#include "av/video/bitstream.h"

namespace feedline::av {

Run::Run(const FrameIndex& index, Packets& packets, VideoDecoder& decoder, int first)
    : index_(index),
      packets_(packets),
      decoder_(decoder),
      first_(first),
      first_frame_(first == 0 ? 0 : index.frame_of[first]),
      next_(first) {}

void Run::prepare(const FrameIndex& index, Packets& packets, VideoDecoder& decoder, int first) {
  if (first == 0 || !needs_first_packet(*index.header.codec)) return;
  packets.require(0, 0);
  decoder.decode(&numbered(packets.get(0), 0), [](const AVFrame&) {});
  decoder.decode(nullptr, [](const AVFrame&) {});
}

void Run::send(bool is_wanted, const Take& take) {
  const int number = next_++;
  const int frame = index_.frame_of[number];
  const AVCodecParameters& codec = *index_.header.codec;
  const AVPacket& packet = numbered(packets_.get(number), number);
  const bool is_sound = frame != FrameIndex::kNotShown && frame >= first_frame_;
  const bool is_unused =
      !is_wanted && number > first_ && !is_doubtful() && is_disposable(codec, bytes_of(packet));
  if (number == first_) {
    is_open_gop_ = is_h264_without_idr(codec, bytes_of(packet));
  } else if (is_open_gop_ && is_sound && !is_unused && previous_ < 0) {
    lost_by_draining_ = std::max(lost_by_draining_, frame);
  }
  if (is_unused) return;
  if (is_sound) expected_.insert(frame);
  const int status = decoder_.decode(&packet, [&](const AVFrame& made) { receive(made, take); });
  if (is_sound && (status < 0 || index_.packets[number].is(PacketTable::kCorrupt)))
    throw Damaged(frame);
}

void Run::drain(const Take& take) {
  if (decoder_.decode(nullptr, [&](const AVFrame& made) { receive(made, take); }) < 0)
    throw Damaged(previous_);
  if (!expected_.empty()) throw OutOfOrder(*expected_.begin());
}

bool Run::is_doubtful() const {
  return !index_.took_decoding && index_.reorder_depth == 0 && decoder_->has_b_frames > 0;
}

bool Run::has_checked(int packet) const {
  return next_ > packet && std::ranges::all_of(expected_, [&](int frame) {
           return index_.packet_of[frame] > packet;
         });
}

void Run::receive(const AVFrame& picture, const Take& take) {
  if (picture.pts < first_ || picture.pts >= next_) throw OutOfOrder(previous_);
  const int frame = index_.frame_of[picture.pts];
  const bool is_leading = frame != FrameIndex::kNotShown && frame < first_frame_;
  if (is_damaged(picture) && !is_leading) throw Damaged(frame);
  // Some decoders make up what a false keyframe refers to, and say nothing.
  const bool is_intra =
      picture.pict_type == AV_PICTURE_TYPE_I ||
      (picture.pict_type == AV_PICTURE_TYPE_NONE && is_key(picture) && index_.marks_keyframes());
  if (picture.pts == first_ && first_ > 0 && !is_intra) throw Damaged(frame);
  if (frame == FrameIndex::kNotShown || is_leading) return;
  if (expected_.empty() || *expected_.begin() != frame) throw OutOfOrder(frame);
  expected_.erase(expected_.begin());
  previous_ = frame;
  take(frame, picture);
}

}  // namespace feedline::av
