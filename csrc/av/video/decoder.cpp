#include "av/video/decoder.h"

#include <list>
#include <mutex>

#include "core/limits.h"
#include "core/per_process.h"
#include "core/record.h"

namespace feedline::av {
namespace {

// The oldest go first.
class IdleDecoders {
 public:
  CodecContext take(const std::string& kind) {
    const std::lock_guard lock(mutex_);
    for (auto idle = idle_.rbegin(); idle != idle_.rend(); ++idle) {
      if (idle->kind != kind) continue;
      CodecContext context = std::move(idle->context);
      bytes_ -= idle->bytes;
      idle_.erase(std::next(idle).base());
      return context;
    }
    return nullptr;
  }

  void keep(std::string kind, CodecContext context) {
    const int frame_bytes =
        av_image_get_buffer_size(context->pix_fmt, context->width, context->height, kRowAlignment);
    const std::int64_t bytes = kStateBytes + kMostFramesHeld * frame_bytes;
    if (frame_bytes <= 0 || bytes > kBudget) return;
    const std::lock_guard lock(mutex_);
    idle_.push_back({std::move(kind), std::move(context), bytes});
    for (bytes_ += bytes; bytes_ > kBudget; idle_.pop_front()) bytes_ -= idle_.front().bytes;
  }

 private:
  static constexpr std::int64_t kBudget = 128'000'000;
  static constexpr std::int64_t kStateBytes = 1 << 20;
  static constexpr std::int64_t kMostFramesHeld = 10;
  static constexpr int kRowAlignment = 128;

  struct Idle {
    std::string kind;
    CodecContext context;
    std::int64_t bytes;
  };

  std::mutex mutex_;
  std::list<Idle> idle_;
  std::int64_t bytes_ = 0;
};

// FFmpeg's own decoders remember parameter sets and an encoder's quirks through a flush.
std::string reusable_kind(const AVCodecParameters& codec) {
  if (codec.codec_id != AV_CODEC_ID_AV1) return {};
  RecordWriter kind;
  kind.put(std::array<std::int64_t, 7>{codec.width, codec.height, codec.color_range,
                                       codec.color_space, codec.color_trc, codec.color_primaries,
                                       limits().max_pixels});
  kind.put_list(std::span(codec.extradata, codec.extradata_size));
  return std::string(as_text(kind.bytes()));
}

}  // namespace

VideoDecoder::VideoDecoder(const StreamHeader& header, int reorder_depth)
    : kind_(reusable_kind(*header.codec)) {
  if (header.codec->width > 0) check_picture_size(header.codec->width, header.codec->height);
  if (!kind_.empty()) context_ = per_process<IdleDecoders>().take(kind_);
  if (context_) return;
  context_ = header.make_decoder();
  if (context_->codec_id == AV_CODEC_ID_H264) {
    // Left to find the depth out, the decoder drops the frame that shows it.
    context_->has_b_frames = std::max(context_->has_b_frames, reorder_depth);
    // It flags damaged frames, and when strict it also refuses a sound start in an open GOP.
    context_->err_recognition = 0;
  }
  check(avcodec_open2(context_.get(), nullptr, nullptr), "cannot start the video decoder");
}

VideoDecoder::~VideoDecoder() {
  if (kind_.empty()) return;
  frame_.reset();
  avcodec_flush_buffers(context_.get());
  try {
    per_process<IdleDecoders>().keep(std::move(kind_), std::move(context_));
  } catch (const std::bad_alloc&) {
    // Then it is not kept.
  }
}

void VideoDecoder::decode_for_order_only() {
  kind_.clear();
  context_->skip_loop_filter = AVDISCARD_ALL;
  context_->strict_std_compliance = FF_COMPLIANCE_STRICT;  // reorder by the standard, not by guess
}

int VideoDecoder::decode(const AVPacket* packet, const std::function<void(const AVFrame&)>& take) {
  int status = avcodec_send_packet(context_.get(), packet);
  while (true) {
    const int received = avcodec_receive_frame(context_.get(), frame_.get());
    if (received < 0) {
      if (received != AVERROR(EAGAIN) && received != AVERROR_EOF && status >= 0) status = received;
      break;
    }
    take(*frame_);
  }
  if (packet == nullptr) avcodec_flush_buffers(context_.get());
  if (status < 0) kind_.clear();
  return std::min(status, 0);
}

}  // namespace feedline::av
