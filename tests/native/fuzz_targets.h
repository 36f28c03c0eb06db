#pragma once

// Each target takes any bytes, and returns false if it sees a wrong result. The fuzzers call them,
// and the tests run them again on what the fuzzers found.

#include <string>

#include "av/audio/audio_file.h"
#include "av/video/proxy_frame.h"
#include "av/video/video_file.h"
#include "core/bytes.h"
#include "core/error.h"
#include "core/limits.h"
#include "core/per_process.h"
#include "image/exif.h"
#include "image/image_request.h"
#include "image/jpeg/checkpoints.h"
#include "image/jpeg/jpeg.h"
#include "image/jpeg/structure.h"

namespace feedline::fuzz {

constexpr int kMostPixels = 1 << 17;

// The pixels of `region`, or the error.
inline std::string outcome(ByteSpan file, jpeg::Entropy entropy, Rect region, int shrink) {
  try {
    IdleTask task;
    const auto still = jpeg::open(file, entropy);
    const auto [pixels, storage] = still->decode_region(Mode::kRgb, region, shrink, task);
    std::string result;
    for (int y = 0; y < pixels.size.height; ++y) {
      result += as_text({pixels.data + y * pixels.stride, std::size_t{3} * pixels.size.width});
    }
    return result;
  } catch (const DecodeError& error) {
    return std::string("error: ") + error.what();
  }
}

inline Rect random_region(Size size, Random& random) {
  const auto x = static_cast<int>(random.below(size.width));
  const auto y = static_cast<int>(random.below(size.height));
  return {x, y, 1 + static_cast<int>(random.below(size.width - x)),
          1 + static_cast<int>(random.below(size.height - y))};
}

// Our decoder must match the library's, when it takes checkpoints and when it uses them. With
// spoiled checkpoints the pixels may be anything, but it must stay within its memory.
inline bool jpeg(ByteSpan file) {
  using jpeg::Entropy;
  auto& store = per_process<jpeg::CheckpointStore>();
  jpeg::has_sound_structure(file);
  store.import(file);
  store.clear();
  Size size;
  try {
    size = jpeg::open(file, Entropy::kLibrary)->info().stored;
  } catch (const DecodeError&) {
    return true;
  }
  if (std::int64_t{size.width} * size.height > kMostPixels) return true;
  Random random(checksum(file)[0]);
  for (int pass = 0; pass < 2; ++pass) {
    const Rect region = random_region(size, random);
    const int shrink = 1 << random.below(4);
    if (outcome(file, Entropy::kOwnWithCheckpoints, region, shrink) !=
        outcome(file, Entropy::kLibrary, region, shrink))
      return false;
  }
  std::string pack = store.export_new();
  if (pack.empty()) return true;
  for (int i = 0; i < 8; ++i) {
    pack[sizeof(Checksum) + random.below(std::ssize(pack) - 16)] = static_cast<char>(random.bits());
  }
  store.clear();
  store.import(as_bytes(pack));
  outcome(file, Entropy::kOwnWithCheckpoints, random_region(size, random), 1);
  return true;
}

inline bool exif(ByteSpan bytes) {
  exif_orientation(bytes);
  xmp_orientation(bytes);
  return true;
}

// Our code round each format's library.
inline bool image(ByteSpan file) {
  const std::int64_t limit = limits().max_pixels.exchange(kMostPixels);
  const std::int64_t bytes = limits().max_output_bytes.exchange(std::int64_t{64} << 20);
  try {
    IdleTask task;
    const auto reader = Source::memory(file).open();
    const OpenImage opened(*reader, {static_cast<Mode>(file.size() % 5)});
    Random random(checksum(file)[0]);
    const Rect region = random_region(opened.stored, random);
    const int shrink = opened.still->shrink_within(1 << random.below(4));
    opened.still->decode_region(opened.mode, region, shrink, task);
  } catch (const DecodeError&) {
    // A clear refusal is right.
  }
  limits().max_pixels = limit;
  limits().max_output_bytes = bytes;
  return true;
}

template <typename Work>
void allowing_refusal(const Work& work) {
  try {
    work();
  } catch (const DecodeError&) {
    // A clear refusal is right.
  }
}

// Whether a scan's index comes back the same from its record.
template <typename Index>
bool survives_saving(const av::Input& input, AVMediaType type) {
  const auto saved = [](const av::StreamIndex& index) {
    RecordWriter record;
    index.packets.save(record);
    index.save(record);
    return std::string(as_text(record.bytes()));
  };
  av::Demuxer demuxer(input.reader, input.task, type, std::nullopt);
  Index scanned;
  Index loaded;
  scanned.header = loaded.header = demuxer.header();
  scanned.scan(demuxer, input, av::Survey::kPackets);
  const std::string bytes = saved(scanned);
  RecordReader record(as_bytes(bytes));
  loaded.packets = av::PacketTable::load(record);
  loaded.load(record);
  return saved(loaded) == bytes;
}

template <typename Index>
void load_as(ByteSpan bytes) {
  Index index;
  index.header = {.format = "mpegts", .time_base = {1, 90000}};
  RecordReader record(bytes);
  index.packets = av::PacketTable::load(record);
  index.load(record);
}

// The bytes as a video or audio file, as a stored index, and as a proxy's frame.
inline bool media(ByteSpan file) {
  const std::int64_t limit = limits().max_pixels.exchange(kMostPixels);
  av::reset_indexes(0);
  IdleTask task;
  const auto reader = Source::memory(file).open();
  const av::Input input{*reader, task};
  bool is_right = true;
  allowing_refusal([&] { is_right &= survives_saving<av::FrameIndex>(input, AVMEDIA_TYPE_VIDEO); });
  allowing_refusal([&] { is_right &= survives_saving<av::AudioIndex>(input, AVMEDIA_TYPE_AUDIO); });
  allowing_refusal([&] {
    av::VideoFile video(input, file.size() % 2 == 0);
    video.decode(std::array{video.index().frame_count() / 2}, [](int, const AVFrame&, Task&) {});
  });
  allowing_refusal([&] {
    av::AudioFile audio(input, av::Survey::kPackets);
    av::Sound sound(audio.channels());
    const std::int64_t middle = std::clamp<std::int64_t>(audio.readable_length() / 2, 0, 1 << 30);
    audio.seconds_at({1, 0});
    audio.read(middle, middle + 5000, sound);
    is_right &= sound.length() <= 5000;
  });
  allowing_refusal([&] { load_as<av::FrameIndex>(file); });
  allowing_refusal([&] { load_as<av::AudioIndex>(file); });
  allowing_refusal([&] { av::decode_proxy_frame(file); });
  limits().max_pixels = limit;
  return is_right;
}

}  // namespace feedline::fuzz
