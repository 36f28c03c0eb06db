#include "image/jpeg/plane.h"

#include <array>
#include <csetjmp>
#include <new>

#include "core/error.h"
#include "image/jpeg/hook.h"
#include "image/jpeg/jpeg.h"

namespace feedline::jpeg {
namespace {

// More than a block of 64 samples can take, and than the headers.
constexpr std::size_t kMostBytesPerBlock = 512;
constexpr std::size_t kHeaderBytes = 2048;

// The library leaves by longjmp, so nothing here has a destructor. Returns zero if it fails.
std::size_t compress(const Pixels& plane, int step, std::span<std::uint8_t> into) {
  jpeg_compress_struct state{};
  jpeg_error_mgr errors{};
  std::jmp_buf escape;
  state.client_data = &escape;
  state.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr failed) {
    std::longjmp(*static_cast<std::jmp_buf*>(failed->client_data), 1);  // NOLINT(cert-err52-cpp)
  };
  if (setjmp(escape) != 0) {  // NOLINT(cert-err52-cpp)
    jpeg_destroy_compress(&state);
    return 0;
  }
  jpeg_create_compress(&state);
  std::uint8_t* out = into.data();
  unsigned long size = into.size();
  jpeg_mem_dest(&state, &out, &size);
  state.image_width = plane.size.width;
  state.image_height = plane.size.height;
  state.input_components = 1;
  state.in_color_space = JCS_GRAYSCALE;
  jpeg_set_defaults(&state);
  std::array<unsigned, DCTSIZE2> steps{};
  steps.fill(step);
  jpeg_add_quant_table(&state, 0, steps.data(), 100, TRUE);
  jpeg_start_compress(&state, TRUE);
  while (state.next_scanline < state.image_height) {
    auto* row = const_cast<std::uint8_t*>(plane.data + state.next_scanline * plane.stride);
    jpeg_write_scanlines(&state, &row, 1);
  }
  jpeg_finish_compress(&state);
  jpeg_destroy_compress(&state);
  return size;
}

// Whole rows of blocks go straight to their place, which spares a call and a copy for each row.
DecodedRegion decompress(ByteSpan bytes, Size most, bool uses_hook) {
  Decompressor library(bytes);
  const Size size{static_cast<int>(library->image_width), static_cast<int>(library->image_height)};
  if (library->num_components != 1 || library->data_precision != 8 ||
      !EntropyHook::suits(library) || library->max_h_samp_factor != 1 ||
      library->max_v_samp_factor != 1 || size.width > most.width || size.height > most.height) {
    throw DecodeError("the JPEG is not of one plane");
  }
  library->raw_data_out = TRUE;
  library.guard([&] { jpeg_start_decompress(library.get()); });
  IdleTask task;
  std::optional<EntropyHook> hook;
  if (uses_hook) hook.emplace(library, bytes, Rect{0, 0, size.width, size.height}, 1, false, task);
  const std::ptrdiff_t stride = (size.width + DCTSIZE - 1) / DCTSIZE * DCTSIZE;
  Buffer storage(stride * (size.height + DCTSIZE));
  library.guard([&] {
    for (int y = 0; y < size.height; y += DCTSIZE) {
      std::array<JSAMPROW, DCTSIZE> rows{};
      for (int i = 0; i < DCTSIZE; ++i) rows[i] = storage.data() + (y + i) * stride;
      JSAMPARRAY plane = rows.data();
      jpeg_read_raw_data(library.get(), &plane, DCTSIZE);
    }
  });
  if (hook) hook->finish();
  const Pixels pixels{storage.data(), stride, size, 1};
  return {pixels, std::move(storage)};
}

}  // namespace

DecodedRegion decode_plane(ByteSpan bytes, Size most) {
  try {
    return decompress(bytes, most, uses_own_huffman());
  } catch (const Irregular&) {
    return decompress(bytes, most, false);
  }
}

std::string encode_plane(const Pixels& plane, int step) {
  const std::size_t blocks =
      std::size_t{1} * (plane.size.width / DCTSIZE + 1) * (plane.size.height / DCTSIZE + 1);
  const Buffer scratch(kHeaderBytes + blocks * kMostBytesPerBlock);
  const std::size_t size = compress(plane, step, {scratch.data(), scratch.size()});
  if (size == 0) throw std::bad_alloc();
  return {scratch.as<char>(), size};
}

}  // namespace feedline::jpeg
