#include <doctest/doctest.h>
#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <string>

#include "core/bytes.h"
#include "core/handle.h"
#include "each_target.h"
#include "image/png/inflate.h"
#include "image/png/unfilter.h"

namespace feedline::png {
namespace {

int up_to(int most, Random& random) { return 1 + static_cast<int>(random.below(most)); }

// Bytes of few values make for ties in Paeth.
std::string random_rows(int row_bytes, int height, Random& random) {
  std::string bytes(std::size_t{1} * (row_bytes + 1) * height, 0);
  const int values = random.chance(0.5) ? 256 : 3;
  for (char& byte : bytes) byte = static_cast<char>(random.below(values));
  const int filters = up_to(5, random);
  for (int y = 0; y < height; ++y)
    bytes[std::size_t{1} * y * (row_bytes + 1)] = static_cast<char>(random.below(filters));
  return bytes;
}

Rows holding(std::string_view bytes, int height) {
  Rows rows(bytes.size() / height - 1, height);
  std::ranges::copy(bytes, rows.row(0) - 1);
  return rows;
}

std::string_view content(const Rows& rows, int height) {
  return as_text({rows.row(0) - 1, static_cast<std::size_t>(rows.stride() * height)});
}

std::string compressed(std::string_view bytes) {
  const Handle<libdeflate_compressor, libdeflate_free_compressor> compressor(
      libdeflate_alloc_compressor(1));
  std::string stream(libdeflate_zlib_compress_bound(compressor.get(), bytes.size()), 0);
  stream.resize(libdeflate_zlib_compress(compressor.get(), bytes.data(), bytes.size(),
                                         stream.data(), stream.size()));
  return stream;
}

std::string chunk(const std::string& name, const std::string& data) {
  const auto number = [](std::size_t value) {
    std::string bytes;
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(value >> shift);
    return bytes;
  };
  const std::string body = name + data;
  return number(data.size()) + body + number(libdeflate_crc32(0, body.data(), body.size()));
}

TEST_CASE("unfilter matches its reference") {
  for_each_target([](Random& random) {
    const int pixel_bytes = std::array{1, 2, 3, 4, 6, 8}[random.below(6)];
    const int width = up_to(random.chance(0.3) ? 5 : 120, random);
    const int height = up_to(70, random);
    const std::string bytes = random_rows(width * pixel_bytes, height, random);
    const bool is_whole = random.chance(0.5);
    const int bottom = is_whole ? height : up_to(height, random);
    const int top = is_whole ? 0 : up_to(bottom, random) - 1;
    const int wanted = (is_whole ? width : up_to(width, random)) * pixel_bytes;
    const Rows ours = holding(bytes, height);
    const Rows reference = holding(bytes, height);
    unfilter({ours, top, bottom, wanted, pixel_bytes});
    unfilter_reference({reference, top, bottom, wanted, pixel_bytes});
    REQUIRE((content(ours, height) == content(reference, height)));
  });
}

// libpng would hide a failure here, by giving the same pixels more slowly.
TEST_CASE("a regular PNG is inflated at once, however its chunks are cut") {
  Random random(1);
  for (int round = 0; round < 100; ++round) {
    const int row_bytes = up_to(900, random);
    const int height = up_to(70, random);
    const std::string bytes = random_rows(row_bytes, height, random);
    const std::string stream = compressed(bytes);
    std::string chunks;
    for (std::size_t at = 0, size = 0; at < stream.size(); at += size) {
      size = random.chance(0.2) ? 0 : up_to(9000, random);
      chunks += chunk("IDAT", stream.substr(at, size));
    }
    const Rows rows(row_bytes, height);
    REQUIRE_FALSE(try_inflating(as_bytes(chunks).first(chunks.size() - 1), rows, height));
    REQUIRE(try_inflating(as_bytes(chunks + chunk("IEND", "")), rows, height));
    REQUIRE((content(rows, height) == bytes));
  }
}

}  // namespace
}  // namespace feedline::png
