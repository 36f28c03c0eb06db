#include "av/video/proxy.h"

#include <algorithm>
#include <map>
#include <set>

#include "av/video/proxy_frame.h"
#include "core/record.h"

namespace feedline::av {
namespace {

constexpr int kChunk = Proxy::kChunkFrames;
// Bounds the encoded frames that are held at once.
constexpr std::size_t kMostChunksAtOnce = 128;

using Encoded = std::map<int, std::string>;

// As Resize(short_side) has it, but never larger.
Size reduced(Size size, int short_side) {
  const int shorter = std::min(size.width, size.height);
  if (shorter <= short_side) return size;
  const auto scaled = [&](int side) {
    return static_cast<int>(std::int64_t{side} * short_side / shorter);
  };
  return {scaled(size.width), scaled(size.height)};
}

// The index's, since a file may have changed after it was found. Bytes in memory may not have been
// hashed for it.
std::optional<Checksum> identity_of(const VideoFile& file) {
  Reader& reader = file.input().reader;
  return reader.hashes_for_identity() ? reader.identity() : file.index().identity;
}

// One video's entries.
class Chunks {
 public:
  Chunks(const Proxy& proxy, VideoFile& file)
      : proxy_(proxy),
        file_(file),
        frame_count_(file.index().frame_count()),
        identity_(identity_of(file)) {
    if (!identity_) return;
    prefix_ = "proxy-1 " + hexadecimal(*identity_);
    for (const int part : {file.index().header.index, frame_count_, proxy.short_side})
      prefix_ += ' ' + std::to_string(part);
  }

  std::optional<DiskCache::Entry> get(int chunk) const {
    return identity_ ? proxy_.store->get(key(chunk)) : std::nullopt;
  }

  // Encodes the first of `frames`, and as many of the rest as go with it and are not stored.
  Encoded make(std::span<const int> frames) {
    std::vector<int> wanted;
    std::set<int> chunks;
    for (const int frame : frames) {
      const int chunk = frame / kChunk;
      if (!chunks.empty() && !chunks.contains(chunk)) {
        if (chunks.size() == kMostChunksAtOnce) break;
        if (is_stored(chunk)) continue;
      }
      chunks.insert(chunk);
      wanted.push_back(frame);
    }
    if (identity_ && proxy_.store->seems_writable()) {
      try {
        return fill(with_those_on_the_way(chunks));
      } catch (const Damaged&) {
        // It may lie outside the frames that are wanted.
      }
    }
    return encode(wanted);
  }

 private:
  std::string key(int chunk) const { return prefix_ + ' ' + std::to_string(chunk); }
  bool is_stored(int chunk) const { return identity_ && proxy_.store->contains(key(chunk)); }

  // The frames back to a keyframe are decoded anyway.
  std::set<int> with_those_on_the_way(const std::set<int>& wanted) const {
    const FrameIndex& index = file_.index();
    std::set<int> chunks = wanted;
    for (const int last : wanted) {
      const int keyframe = std::max(index.frame_of[index.start_for(last * kChunk)], 0);
      for (int chunk = last - 1; chunk * kChunk >= keyframe && !chunks.contains(chunk) &&
                                 chunks.size() < kMostChunksAtOnce && !is_stored(chunk);
           --chunk) {
        chunks.insert(chunk);
      }
    }
    return chunks;
  }

  Encoded fill(const std::set<int>& chunks) {
    const auto end_of = [&](int chunk) { return std::min((chunk + 1) * kChunk, frame_count_); };
    std::vector<int> frames;
    for (const int chunk : chunks) {
      for (int frame = chunk * kChunk; frame < end_of(chunk); ++frame) frames.push_back(frame);
    }
    Encoded encoded = encode(frames);
    if (file_.input().reader.identity() != identity_) return encoded;
    for (const int chunk : chunks) {
      RecordWriter record;
      for (int frame = chunk * kChunk; frame < end_of(chunk); ++frame)
        record.put_list(encoded.at(frame));
      proxy_.store->put(key(chunk), record.bytes());
    }
    return encoded;
  }

  // A frame's size must not depend on which others are made with it.
  Encoded encode(std::span<const int> frames) {
    struct SizeInDoubt {};
    Encoded encoded;
    for (const int frame : frames) encoded[frame];
    const auto stated = file_.stated_size();
    const auto take = [&](int frame, const AVFrame& decoded, Task&) {
      const Picture picture = colour_picture(decoded);
      const auto size = picture.size == stated ? stated : first_size_;
      if (!size) throw SizeInDoubt();
      encoded.at(frame) = encode_proxy_frame(picture, reduced(*size, proxy_.short_side));
    };
    try {
      file_.decode(frames, take);
    } catch (const SizeInDoubt&) {
      first_size_ = file_.first_frame_size();
      file_.decode(frames, take);
    }
    return encoded;
  }

  const Proxy& proxy_;
  VideoFile& file_;
  int frame_count_;
  std::optional<Checksum> identity_;
  std::string prefix_;
  std::optional<Size> first_size_;
};

ByteSpan frame_in(ByteSpan chunk, int place) {
  RecordReader record(chunk);
  for (int skipped = 0; skipped < place; ++skipped) record.get_bytes();
  return record.get_bytes();
}

}  // namespace

void Proxy::read(VideoFile& file, std::span<const int> frames,
                 const std::function<void(int frame, const Picture&)>& take) const {
  Chunks chunks(*this, file);
  Encoded made;
  std::optional<DiskCache::Entry> stored;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    const int frame = frames[i];
    if (i == 0 || frames[i - 1] / kChunk != frame / kChunk) {
      stored = made.contains(frame) ? std::nullopt : chunks.get(frame / kChunk);
      if (!stored && !made.contains(frame)) made = chunks.make(frames.subspan(i));
    }
    const ByteSpan bytes =
        stored ? frame_in(stored->data(), frame % kChunk) : as_bytes(made.at(frame));
    take(frame, decode_proxy_frame(bytes));
  }
}

}  // namespace feedline::av
