#include <gif_lib.h>

#include <algorithm>
#include <string>

#include "core/bytes.h"
#include "core/error.h"
#include "core/handle.h"
#include "image/formats.h"
#include "image/layout.h"

namespace feedline {
namespace {

void close_gif(GifFileType* file) { DGifCloseFile(file, nullptr); }

[[noreturn]] void throw_gif_error(int code) {
  const char* cause =
      code == D_GIF_ERR_READ_FAILED ? "the file is truncated" : GifErrorString(code);
  throw DecodeError(std::string("cannot decode the GIF: ") +
                    (cause != nullptr ? cause : "damaged"));
}

// Gives giflib the file, and the terminator of the pixels' blocks if the file ends just before it.
class GifInput {
 public:
  explicit GifInput(ByteSpan bytes) : cursor_(bytes) {}

  // From here on, reads of a block's size and of its data take turns.
  void begin_pixels() { next_ = Next::kSize; }
  bool has_run_out() const { return has_run_out_; }

  int read(GifByteType* into, int count) {
    const auto got = static_cast<int>(cursor_.read(into, count));
    has_run_out_ |= got < count;
    if (next_ == Next::kSize && got == 0) {
      *into = 0;
      return 1;
    }
    if (next_ != Next::kOther) next_ = next_ == Next::kSize ? Next::kData : Next::kSize;
    return got;
  }

 private:
  enum class Next : std::uint8_t { kOther, kSize, kData };

  ByteCursor cursor_;
  Next next_ = Next::kOther;
  bool has_run_out_ = false;
};

class GifStill final : public Still {
 public:
  explicit GifStill(ByteSpan bytes) : input_(bytes) {
    const auto read = [](GifFileType* file, GifByteType* into, int count) {
      return static_cast<GifInput*>(file->UserData)->read(into, count);
    };
    int code = 0;
    file_.reset(DGifOpen(&input_, read, &code));
    if (file_ == nullptr) throw_gif_error(code);
    find_first_frame();
  }

  // The canvas grows to hold a frame that sticks out of it.
  StillInfo info() const override {
    const GifImageDesc& frame = file_->Image;
    return {"GIF",
            {std::max(file_->SWidth, frame.Left + frame.Width),
             std::max(file_->SHeight, frame.Top + frame.Height)},
            {},
            {1}};
  }

  void decode(Mode mode, std::uint8_t* out, Task& task) override {
    const Size size = info().stored;
    const Buffer canvas(std::size_t{1} * size.width * size.height);
    std::fill_n(canvas.data(), canvas.size(), std::max(transparent_, 0));
    const GifImageDesc& frame = file_->Image;
    input_.begin_pixels();
    const auto read_rows = [&](int first, int step) {
      for (std::ptrdiff_t y = first; y < frame.Height; y += step) {
        task.check_cancelled();
        std::uint8_t* row = canvas.data() + (frame.Top + y) * size.width + frame.Left;
        check(DGifGetLine(file_.get(), row, frame.Width));
      }
    };
    if (frame.Interlace) {
      for (const int step : {16, 8, 4, 2}) read_rows(step / 2 % 8, std::min(step, 8));
    } else {
      read_rows(0, 1);
    }
    if (mode == Mode::kUnchanged) mode = Mode::kIndex;
    const Palette palette = read_palette();
    convert_pixels(canvas.data(), Layout::kPalette, canvas.size(), mode, out, &palette);
  }

 private:
  void check(int status) const {
    if (status == GIF_ERROR) {
      throw_gif_error(input_.has_run_out() ? D_GIF_ERR_READ_FAILED : file_->Error);
    }
  }

  void find_first_frame() {
    for (GifRecordType type{}; type != IMAGE_DESC_RECORD_TYPE;) {
      const int status = DGifGetRecordType(file_.get(), &type);
      // Some writers pad between blocks.
      if (status == GIF_ERROR && file_->Error == D_GIF_ERR_WRONG_RECORD) continue;
      check(status);
      if (type == TERMINATE_RECORD_TYPE) throw DecodeError("the GIF has no frame");
      if (type != EXTENSION_RECORD_TYPE) continue;
      int kind = 0;
      GifByteType* block = nullptr;
      check(DGifGetExtension(file_.get(), &kind, &block));
      GraphicsControlBlock control{};
      if (kind == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
          DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
        transparent_ = control.TransparentColor;
      }
      while (block != nullptr) check(DGifGetExtensionNext(file_.get(), &block));
    }
    check(DGifGetImageDesc(file_.get()));
    if (file_->Image.Width == 0 || file_->Image.Height == 0) throw DecodeError("the GIF is empty");
  }

  Palette read_palette() const {
    const ColorMapObject* map =
        file_->Image.ColorMap != nullptr ? file_->Image.ColorMap : file_->SColorMap;
    Palette palette;
    for (int i = 0; i < (map != nullptr ? map->ColorCount : 256); ++i) {
      const auto level = static_cast<std::uint8_t>(i);
      const GifColorType colour =
          map != nullptr ? map->Colors[i] : GifColorType{level, level, level};
      palette[i] = {colour.Red, colour.Green, colour.Blue, 255};
    }
    if (transparent_ >= 0) palette[transparent_][3] = 0;
    return palette;
  }

  GifInput input_;
  Handle<GifFileType, close_gif> file_;
  int transparent_ = NO_TRANSPARENT_COLOR;
};

}  // namespace

std::unique_ptr<Still> open_gif(ByteSpan bytes) { return std::make_unique<GifStill>(bytes); }

}  // namespace feedline
