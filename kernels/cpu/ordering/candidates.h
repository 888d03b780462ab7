// Finds a few positions among which the k greatest values of a row must lie, in two vector passes.
#pragma once

#include <cstdint>
#include <limits>

#include "kernels/cpu/context.h"

namespace rlx::cpu {

struct CandidateQuery {
  int64_t k = 1;        ///< Positive.
  bool least = false;   ///< Seeks the least values instead.
  bool allTies = true;  ///< Otherwise values that tie with k earlier ones may be left out.
  /// Numbers under this are never wanted. It applies to negated values if `least` is set.
  float floor = -std::numeric_limits<float>::infinity();
};

/// Whether a row of this length can be searched for k candidates, and it pays.
bool canFilter(int64_t length, int64_t k);

/// The floats of working memory that findCandidates needs.
int64_t filterFloats(int64_t k);

/// Writes ascending positions and returns their count. They include every NaN, and every value
/// that fewer than k others exceed, NaNs not counted. On varied data there are little more than k;
/// `positions` must have room for `length`.
int64_t findCandidates(Isa isa, const float* x, int64_t length, CandidateQuery query, float* work,
                       uint32_t* positions);

}  // namespace rlx::cpu
