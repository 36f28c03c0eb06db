#include "image/jpeg/hook.h"

#include <algorithm>
#include <numeric>

#include "core/per_process.h"
#include "image/jpeg/checkpoints.h"

// The start of the structure in libjpeg's jpegint.h, which is not installed.
struct jpeg_entropy_decoder {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
};

namespace feedline::jpeg {
namespace {

// Below this, checkpoints cost more to keep than they save.
constexpr std::size_t kSmallestRemembered = 4096;

HuffmanSpec spec_of(const JHUFF_TBL* given) {
  if (given == nullptr) throw Irregular();
  HuffmanSpec spec;
  std::copy_n(&given->bits[1], spec.counts.size(), spec.counts.begin());
  const int count = std::accumulate(spec.counts.begin(), spec.counts.end(), 0);
  std::copy_n(given->huffval, std::min(count, 256), spec.symbols.begin());
  return spec;
}

Scan scan_of(const jpeg_decompress_struct& state, int shrink) {
  Scan scan{{state.src->next_input_byte, state.src->bytes_in_buffer},
            {},
            static_cast<int>(state.MCUs_per_row),
            static_cast<int>(state.MCU_rows_in_scan),
            static_cast<int>(state.restart_interval)};
  for (const int member : std::span(state.MCU_membership, state.blocks_in_MCU)) {
    const jpeg_component_info& component = *state.cur_comp_info[member];
    // At an eighth, a block of a full-size component becomes one pixel.
    const bool is_one_pixel = shrink == 8 && component.h_samp_factor == state.max_h_samp_factor;
    scan.blocks.push_back({member, dc_table(spec_of(state.dc_huff_tbl_ptrs[component.dc_tbl_no])),
                           ac_table(spec_of(state.ac_huff_tbl_ptrs[component.ac_tbl_no])),
                           !is_one_pixel});
  }
  return scan;
}

Rect mcus_under(Rect window, const jpeg_decompress_struct& state, int shrink) {
  const bool is_interleaved = state.comps_in_scan > 1;
  const int width = DCTSIZE / shrink * (is_interleaved ? state.max_h_samp_factor : 1);
  const int height = DCTSIZE / shrink * (is_interleaved ? state.max_v_samp_factor : 1);
  const int margin = state.max_v_samp_factor > 1 ? 1 : 0;  // chroma is interpolated between rows
  const int left = window.x / width;
  const int top = std::max(window.y - margin, 0) / height;
  const int right = std::min<int>((window.x + window.width - 1) / width + 1,
                                  static_cast<int>(state.MCUs_per_row));
  const int bottom = std::min<int>((window.y + window.height - 1 + margin) / height + 1,
                                   static_cast<int>(state.MCU_rows_in_scan));
  return {left, top, right - left, bottom - top};
}

}  // namespace

bool EntropyHook::suits(const Decompressor& library) {
  return !library.has_many_scans() && !library.is_lossless() && library->arith_code == FALSE &&
         library->progressive_mode == FALSE && library->num_components <= 3;
}

EntropyHook::EntropyHook(Decompressor& library, ByteSpan file, Rect window, int shrink,
                         bool remember, Task& task)
    : wanted_(mcus_under(window, *library.get(), shrink)),
      columns_(static_cast<int>(library->MCUs_per_row)),
      file_(remember && CheckpointStore::budget() > 0 && file.size() >= kSmallestRemembered &&
                    wanted_ != Rect{0, 0, columns_, static_cast<int>(library->MCU_rows_in_scan)}
                ? std::optional(checksum(file))
                : std::nullopt),
      decoder_(scan_of(*library.get(), shrink),
               file_ ? per_process<CheckpointStore>().find(*file_) : Checkpoints(), task) {
  library.set_hook(this);
  library->entropy->decode_mcu = decode_mcu;
}

void EntropyHook::finish() {
  const Checkpoints noted = decoder_.finish();
  if (file_ && !noted.empty()) per_process<CheckpointStore>().add(*file_, noted);
}

boolean EntropyHook::decode_mcu(j_decompress_ptr state, JBLOCKROW* blocks) {
  auto& library = *static_cast<Decompressor*>(state->client_data);
  EntropyHook& self = *library.hook();
  const int column = self.column_;
  const int row = self.row_;
  if (++self.column_ == self.columns_) {
    self.column_ = 0;
    ++self.row_;
  }
  const Rect& wanted = self.wanted_;
  if (blocks != nullptr && column >= wanted.x && column < wanted.x + wanted.width &&
      row >= wanted.y && row < wanted.y + wanted.height) {
    library.call_back([&] { self.decoder_.decode(column, row, blocks); });
  }
  return TRUE;
}

}  // namespace feedline::jpeg
