#include <doctest/doctest.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "files.h"
#include "fuzz_targets.h"

#include <jpeglib.h>

namespace feedline {
namespace {

using jpeg::Entropy;

// Gives the symbols codes of any lengths, as no encoder would: short for rare ones, long for
// common.
void scramble(JHUFF_TBL& table, Random& random) {
  const int count = std::accumulate(&table.bits[1], &table.bits[17], 0);
  for (int i = count - 1; i > 0; --i)
    std::swap(table.huffval[i], table.huffval[random.below(i + 1)]);
  if (random.chance(0.5)) {  // the end of a block, and a run of sixteen zeros
    for (const int symbol : {0x00, 0xF0}) {
      auto* found = std::find(table.huffval, table.huffval + count, symbol);
      if (found != table.huffval + count) std::swap(*found, table.huffval[random.below(3)]);
    }
  }
  std::fill_n(table.bits, 17, 0);
  int room = (1 << 16) - 1;  // no code is all ones
  int length = 1;
  for (int left = count - 1; left >= 0; --left) {
    while (length < 16 && (room - (1 << (16 - length)) < left || random.chance(4.0 / count)))
      ++length;
    ++table.bits[length];
    room -= 1 << (16 - length);
  }
}

std::string random_jpeg(Size size, Random& random) {
  jpeg_compress_struct state{};
  jpeg_error_mgr errors{};
  state.err = jpeg_std_error(&errors);
  jpeg_create_compress(&state);
  unsigned char* data = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&state, &data, &length);
  state.image_width = size.width;
  state.image_height = size.height;
  state.input_components = random.chance(0.2) ? 1 : 3;
  state.in_color_space = state.input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&state);
  jpeg_set_quality(&state, random.chance(0.2) ? 100 : 5 + static_cast<int>(random.below(95)), TRUE);
  constexpr std::array<Size, 8> kSampling{
      {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {4, 2}, {1, 4}, {3, 1}}};
  const Size sampling = kSampling[random.below(kSampling.size())];
  state.comp_info[0].h_samp_factor = sampling.width;
  state.comp_info[0].v_samp_factor = sampling.height;
  state.optimize_coding = random.chance(0.5) ? TRUE : FALSE;
  for (int i = 0; i < 2 && random.chance(0.6); ++i) {
    scramble(*state.dc_huff_tbl_ptrs[i], random);
    scramble(*state.ac_huff_tbl_ptrs[i], random);
  }
  state.restart_interval = random.chance(0.4) ? 1 + random.below(40) : 0;
  jpeg_start_compress(&state, TRUE);
  const std::int64_t grain = 1 << random.below(9);
  std::vector<JSAMPLE> row(std::size_t{1} * size.width * state.input_components);
  for (std::size_t y = 0; y < state.image_height; ++y) {
    for (std::size_t x = 0; x < row.size(); ++x)
      row[x] = x * (1 + x % 3) / 4 + y + random.below(grain);
    JSAMPROW rows = row.data();
    jpeg_write_scanlines(&state, &rows, 1);
  }
  jpeg_finish_compress(&state);
  jpeg_destroy_compress(&state);
  std::string file(as_text({data, length}));
  std::free(data);
  return file;
}

TEST_CASE("the hook fits this libjpeg") { CHECK(jpeg::uses_own_huffman()); }

TEST_CASE("our entropy decoder equals the library's, with and without checkpoints") {
  auto& store = per_process<jpeg::CheckpointStore>();
  store.clear();
  Random random(7);
  std::size_t large = 0;
  for (int round = 0; round < 400; ++round) {
    const Size size{1 + static_cast<int>(random.below(400)),
                    1 + static_cast<int>(random.below(200))};
    const std::string file = random_jpeg(size, random);
    large += file.size() > 4096 ? 1 : 0;
    for (int crop = 0; crop < 6; ++crop) {
      const Rect region = fuzz::random_region(size, random);
      const int shrink = 1 << random.below(4);
      const std::string expected = fuzz::outcome(as_bytes(file), Entropy::kLibrary, region, shrink);
      INFO(round, ": ", describe(size), " at ", region.x, ",", region.y, " by ", shrink);
      REQUIRE(!expected.starts_with("error"));
      REQUIRE((fuzz::outcome(as_bytes(file), Entropy::kOwnWithCheckpoints, region, shrink) ==
               expected));
    }
  }
  // Only a file that our decoder finished has checkpoints, so none of these fell back.
  CHECK(store.files_and_bytes().first == large);
}

TEST_CASE("damage gives the library's pixels or error") {
  Random random(8);
  for (int round = 0; round < 1500; ++round) {
    std::string file = random_jpeg({150, 70}, random);
    const std::size_t at = random.below(std::ssize(file));
    const auto byte = static_cast<char>(random.chance(0.3) ? 0xFF : random.bits());
    if (round % 3 == 0) file[at] = byte;
    if (round % 3 == 1) file.insert(at, 1, byte);
    if (round % 3 == 2) file.erase(at, random.below(600));
    INFO(round);
    REQUIRE(fuzz::jpeg(as_bytes(file)));
  }
}

TEST_CASE("the fuzzers' targets hold on the cases and on their findings") {
  for (const char* folder : {"cases/image", "cases/audio", "cases/video", "fuzz/findings"}) {
    for (const auto& path : files_in(folder)) {
      const std::string file = read_file(path);
      INFO(path);
      CHECK((fuzz::jpeg(as_bytes(file)) && fuzz::exif(as_bytes(file)) &&
             fuzz::image(as_bytes(file)) && fuzz::media(as_bytes(file))));
    }
  }
}

}  // namespace
}  // namespace feedline
