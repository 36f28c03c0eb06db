#include "transform/following.h"

#include <algorithm>
#include <cmath>

#include "core/limits.h"

namespace feedline {
namespace {

class Follower {
 public:
  Follower(Size leader, std::optional<double> fill, Plan& plan)
      : leader_(leader), fill_(fill), plan_(plan) {
    if (const int times = whole_ratio(plan.size(), leader); times > 1) {
      plan.add(Crop{{0, 0, leader.width * times, leader.height * times}});
    }
    const int smaller = whole_ratio(leader, plan.size());
    across_ = smaller > 1 ? 1.0 / smaller : 1.0 * plan.size().width / leader.width;
    down_ = smaller > 1 ? 1.0 / smaller : 1.0 * plan.size().height / leader.height;
  }

  void follow(const Move& move) {
    std::visit([&](const auto& each) { plan_.add(scaled(each)); }, move);
    leader_ = mapping_of(move, leader_).size;
  }

 private:
  static int rounded(double value) {
    return static_cast<int>(std::lround(std::min(value, 2.0 * kMaxSide)));
  }

  Size scaled(Size size) const {
    return {std::max(rounded(size.width * across_), 1), std::max(rounded(size.height * down_), 1)};
  }

  // Where something of size `inner` lies in `outer`, if the leader's lies at `at`.
  Rect placed(Rect at, Size inner, Size outer) const {
    return {std::min(rounded(at.x * across_), outer.width - inner.width),
            std::min(rounded(at.y * down_), outer.height - inner.height), 0, 0};
  }

  Fill fill(const Fill& leaders) const {
    if (!fill_ && std::ssize(leaders) == plan_.channels()) return leaders;
    return Fill(plan_.channels(), fill_.value_or(leaders.front()));
  }

  Crop scaled(const Crop& crop) const {
    const Size whole = plan_.size();
    const Size wanted = scaled(crop.inside.size());
    const Size size{std::min(wanted.width, whole.width), std::min(wanted.height, whole.height)};
    const Rect at = placed(crop.inside, size, whole);
    return {{at.x, at.y, size.width, size.height}};
  }

  Resize scaled(const Resize& resize) const { return {scaled(resize.size), resize.filter}; }

  static Flip scaled(const Flip& flip) { return flip; }

  Transpose scaled(const Transpose& /*transpose*/) {
    std::swap(across_, down_);
    return {};
  }

  Pad scaled(const Pad& pad) const {
    const Size own = plan_.size();
    const Size wanted = scaled(pad.to.size());
    const Size size{std::max(wanted.width, own.width), std::max(wanted.height, own.height)};
    const Rect at = placed(pad.to, own, size);
    return {{at.x, at.y, size.width, size.height}, pad.border, fill(pad.fill)};
  }

  Warp scaled(const Warp& warp) const {
    const Size size = scaled(warp.size);
    const double in_x = 1.0 * plan_.size().width / leader_.width;
    const double in_y = 1.0 * plan_.size().height / leader_.height;
    const double out_x = 1.0 * size.width / warp.size.width;
    const double out_y = 1.0 * size.height / warp.size.height;
    const Affine& m = warp.backward;
    return {{m.xx * (in_x / out_x), m.xy * (in_x / out_y), m.x0 * in_x, m.yx * (in_y / out_x),
             m.yy * (in_y / out_y), m.y0 * in_y},
            size,
            warp.filter,
            fill(warp.fill)};
  }

  Size leader_;
  std::optional<double> fill_;
  Plan& plan_;
  double across_;
  double down_;
};

}  // namespace

int whole_ratio(Size large, Size small) {
  const int times = large.width / small.width;
  const bool fits =
      times > 1 && large.width / times == small.width && large.height / times == small.height;
  return fits ? times : 1;
}

void follow(std::span<const Move> moves, Size leader, std::optional<double> fill, Plan& plan) {
  Follower follower(leader, fill, plan);
  for (const Move& move : moves) follower.follow(move);
}

}  // namespace feedline
