#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/request.h"
#include "image/raw.h"
#include "image/still.h"
#include "transform/transforming_request.h"

namespace feedline {

struct ImageOptions {
  Mode mode = Mode::kRgb;
  bool upright = true;
  std::optional<RawShape> raw;

  // Empty if it depends on the file.
  std::optional<int> channels() const {
    return mode == Mode::kUnchanged ? std::nullopt : std::optional(channel_count(mode));
  }
};

// A picture within the pixel limit, with the orientation that the options ask for.
struct OpenImage {
  OpenImage(Reader& reader, const ImageOptions& options);

  Size upright() const { return orientation.upright(stored); }
  Bands bands() const { return still->info().bands_in(mode); }
  // The plan that only turns it upright.
  Plan start_plan() const { return {stored, orientation, bands()}; }
  // Decodes once, and writes the result of plan i to outs[i].
  void render(std::span<const Plan> plans, std::span<std::uint8_t* const> outs, Task& task) const;

  std::unique_ptr<Still> still;
  Mode mode;
  Size stored;
  Orientation orientation;
};

// One output for each chain.
class ImageRequest final : public TransformingRequest {
 public:
  ImageRequest(std::vector<Chain> chains, ImageOptions options)
      : chains_(std::move(chains)), options_(options) {}

  std::vector<Output> outputs() const override;
  void run(Reader& reader, Random& random, Task& task) const override;
  std::unique_ptr<Request> between(const OperationPtr& first,
                                   const OperationPtr& last) const override {
    return std::make_unique<ImageRequest>(chains_between(chains_, first, last), options_);
  }

 private:
  std::vector<Chain> chains_;
  ImageOptions options_;
};

StillInfo probe_image(Reader& reader);

}  // namespace feedline
