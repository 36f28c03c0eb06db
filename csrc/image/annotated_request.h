#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/image_request.h"

namespace feedline {

// An image that follows another's geometry, and then has its own chain.
struct Layer {
  std::string name;
  ImageOptions options;
  Chain chain;
};

struct Masks {
  std::vector<Layer> layers;
  bool is_stack = false;  // with one for each box, if there are boxes
  double fill = 0;
  bool moves_choose_fill = false;  // then `fill` only pads batches
  std::optional<Dtype> dtype;      // in place of the stored one
};

// With masks or paired images, its source is a list: the subject's, each mask's, and each pair's.
// Outputs: the subject's, the boxes, their numbers, the keypoints, any masks, and each pair.
class AnnotatedRequest final : public Request {
 public:
  AnnotatedRequest(std::shared_ptr<const TransformingRequest> subject, Annotations annotations,
                   std::optional<Masks> masks, std::vector<Layer> paired);

  std::vector<Output> outputs() const override;
  void run(Reader& reader, Random& random, Task& task) const override;
  void measure(Reader& reader, Random& random, Task& task) const override;

 private:
  class Run;

  // Calls `method` of the subject, with all else claimed as soon as its plan is drawn.
  void perform(decltype(&Request::run) method, Reader& reader, Random& random, Task& task) const;

  std::shared_ptr<const TransformingRequest> subject_;
  std::vector<Output> subject_outputs_;
  Annotations annotations_;
  std::optional<Masks> masks_;
  std::vector<Layer> paired_;
};

}  // namespace feedline
