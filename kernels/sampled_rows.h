// What may differ between the rows of one Sample. Every target shares this file.
#pragma once

#include <cstdint>

#include "kernels/philox.h"

namespace rlx {

/// With null pointers, each row draws by its place in the session's stream.
struct SampledRows {
  /// The place that each row has in a whole batch, of which some rows may have been left out.
  const int64_t* numbers = nullptr;
  /// A row whose seed isn't negative draws what a lone row does in execution `step` of a session
  /// that has that seed.
  const int64_t* seeds = nullptr;
  const int64_t* step = nullptr;
  uint64_t nodeSeed = 0;

  /// Uniform in [0, 1), for one of a row's `draws`.
  RLX_HOST_DEVICE double unit(RandomSource source, int64_t row, int64_t draw, int64_t draws) const {
    auto place = static_cast<uint64_t>(numbers != nullptr ? numbers[row] : row);
    if (seeds != nullptr && seeds[row] >= 0) {
      source.key = philoxKey(seeds[row], nodeSeed);
      source.execution = *step;
      place = 0;
    }
    const PhiloxWords words = source.words(place * draws + draw);
    return unitDouble(words.word0, words.word1);
  }
};

}  // namespace rlx
