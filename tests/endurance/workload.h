// The stored plan "endurance", and its answers worked out in integers.
//
// h = x w; then h = fmod(h w, 7) for `trips` trips, stacking the sum of each h; then the positions
// of the last h's non-zeros. `length` is the extent of `tag`, which is never read. Every value is a
// small integer, so the right bits are the same on every CPU.
#pragma once

#include <cstdint>
#include <vector>

#include "rlx/rlx.hpp"

namespace rlx::testing {

Plan loadEndurancePlan();

class Workload {
 public:
  Workload(int64_t rows, int64_t trips, uint32_t seed);

  /// Whether a run gives every output exactly. `tag` must outlive the session's use of it.
  bool runsRightOn(Session& session, const uint8_t* tag, int64_t tagLength) const;

 private:
  int64_t rows_;
  int64_t trips_;
  std::vector<float> x_;
  std::vector<float> y_;
  std::vector<float> sums_;
  std::vector<int64_t> positions_;
};

}  // namespace rlx::testing
