// Chooses the entropy decoder, after checking once that the hook fits the library that was loaded.

#include <algorithm>
#include <atomic>
#include <string>

#include "core/bytes.h"
#include "image/formats.h"
#include "image/jpeg/jpeg.h"

namespace feedline {
namespace jpeg {
namespace {

std::atomic<bool> is_enabled{true};

// 64x96 at 4:2:0. Each table has the one-bit code 0 for "zero" or "end", and 10 for a small value,
// so that most patterns of bits are valid and every block differs from its neighbours.
std::string sample_file() {
  using namespace std::string_literals;
  std::string file =
      "\xFF\xD8\xFF\xDB\x00\x43\x00"s + std::string(64, 9) +
      "\xFF\xC0\x00\x11\x08\x00\x60\x00\x40\x03\x01\x22\x00\x02\x11\x00\x03\x11\x00"s;
  for (const char table : {'\x00', '\x10'}) {
    file += "\xFF\xC4\x00\x15"s + table + "\x01\x01" + std::string(14, 0) + "\x00\x05"s;
  }
  file += "\xFF\xDA\x00\x0C\x03\x01\x00\x02\x00\x03\x00\x00\x3F\x00"s;
  Random random(1);
  std::string bits;
  for (int block = 0; block < 4 * 6 * 6; ++block) {
    for (int symbol = 0; symbol < 3; ++symbol) {  // the DC and two more
      bits += "10";
      for (int bit = 0; bit < 5; ++bit) bits += random.chance(0.5) ? '1' : '0';
    }
    bits += '0';
  }
  // No byte is all ones: a run of them is at most six long.
  for (std::size_t at = 0; at < bits.size(); at += 8)
    file += static_cast<char>(std::stoi(bits.substr(at, 8), nullptr, 2));
  return file + "\xFF\xD9";
}

bool agrees_with_library() {
  const std::string file = sample_file();
  IdleTask task;
  try {
    for (const int shrink : {1, 2}) {
      const auto decode = [&](Entropy entropy) {
        return open(as_bytes(file), entropy)
            ->decode_region(Mode::kRgb, {20, 52, 20, 20}, shrink, task);
      };
      const DecodedRegion ours = decode(Entropy::kOwn);
      const DecodedRegion theirs = decode(Entropy::kLibrary);
      for (int y = 0; y < theirs.pixels.size.height; ++y) {
        const std::uint8_t* row = theirs.pixels.data + y * theirs.pixels.stride;
        if (!std::equal(row, row + std::ptrdiff_t{3} * theirs.pixels.size.width,
                        ours.pixels.data + y * ours.pixels.stride))
          return false;
      }
    }
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

void use_own_huffman(bool enabled) { is_enabled = enabled; }

bool uses_own_huffman() {
  // Not a guarded static: a fork while another thread held the guard would hang the child.
  static std::atomic<int> verdict{0};
  if (!is_enabled) return false;
  if (verdict == 0) verdict = agrees_with_library() ? 1 : -1;
  return verdict > 0;
}

}  // namespace jpeg

std::unique_ptr<Still> open_jpeg(ByteSpan bytes) {
  return jpeg::open(bytes, jpeg::uses_own_huffman() ? jpeg::Entropy::kOwnWithCheckpoints
                                                    : jpeg::Entropy::kLibrary);
}

}  // namespace feedline
