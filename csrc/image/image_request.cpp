#include "image/image_request.h"

#include <algorithm>

#include "core/limits.h"
#include "image/large_file.h"

namespace feedline {
namespace {

ByteSpan checked_whole(Reader& reader, Mode mode) {
  check_large_file(reader, mode);
  return reader.whole();
}

Rect enclosing(Rect a, Rect b) {
  const int x = std::min(a.x, b.x);
  const int y = std::min(a.y, b.y);
  return {x, y, std::max(a.x + a.width, b.x + b.width) - x,
          std::max(a.y + a.height, b.y + b.height) - y};
}

}  // namespace

OpenImage::OpenImage(Reader& reader, const ImageOptions& options)
    : still(options.raw ? open_raw(reader.whole(), *options.raw)
                        : open_still(checked_whole(reader, options.mode))),
      mode(options.mode),
      stored(still->info().stored),
      orientation(options.upright ? still->info().orientation : Orientation{}) {
  check_picture_size(stored.width, stored.height);
  if (mode == Mode::kUnchanged) check_output_size(start_plan().spec().bytes());
}

void OpenImage::render(std::span<const Plan> plans, std::span<std::uint8_t* const> outs,
                       Task& task) const {
  if (plans.size() == 1 && plans[0].is_identity()) {
    still->decode(mode, outs[0], task);
    return;
  }
  int allowed = plans[0].view().allowed_shrink();
  for (const Plan& plan : plans) allowed = std::min(allowed, plan.view().allowed_shrink());
  const int shrink = still->shrink_within(allowed);
  Rect region = plans[0].view().region(shrink);
  for (const Plan& plan : plans) region = enclosing(region, plan.view().region(shrink));
  const DecodedRegion decoded = still->decode_region(mode, region, shrink, task);
  for (std::size_t i = 0; i < plans.size(); ++i) {
    task.check_cancelled();
    plans[i].run(decoded.pixels, outs[i]);
  }
}

std::vector<Output> ImageRequest::outputs() const {
  std::vector<Output> result;
  result.reserve(chains_.size());
  for (const Chain& chain : chains_) result.push_back(chain.output(options_.channels()));
  return result;
}

void ImageRequest::run(Reader& reader, Random& random, Task& task) const {
  const OpenImage image(reader, options_);
  std::vector<Plan> plans;
  plans.reserve(chains_.size());
  for (const Chain& chain : chains_) plans.push_back(chain.draw(image.start_plan(), random));
  std::vector<std::uint8_t*> outs(plans.size());
  for (int i = 0; i < std::ssize(plans); ++i) outs[i] = task.claim(i, plans[i].spec());
  image.render(plans, outs, task);
}

StillInfo probe_image(Reader& reader) {
  if (const auto info = probe_large_file(reader)) return *info;
  return open_still(reader.whole())->info();
}

}  // namespace feedline
