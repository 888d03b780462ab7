#include "kernels/cpu/attention/steps.h"

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/steps.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"
#include "kernels/cpu/elementwise/exponentials-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::attending {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using namespace rlx::cpu::attention;
using dense::kFloats;
using dense::Vector;

constexpr int64_t kLanes = dense::kLanes;
constexpr int64_t kWidth = kPanelVectors * kLanes;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Maxima start here rather than at -inf, so that a score of -inf has the weight 0 and not NaN.
constexpr float kLowest = std::numeric_limits<float>::lowest();
/// A mask at or under this leaves nothing of a score, not even of a NaN or an infinity.
constexpr float kOverwhelming = -1e30F;

HWY_INLINE Vector splat(float value) {
  return hn::Set(kFloats, value);
}

HWY_NOINLINE void scaleAll(float* values, int64_t count, float factor) {
  for (; count >= kLanes; count -= kLanes, values += kLanes) {
    hn::StoreU(hn::Mul(hn::LoadU(kFloats, values), splat(factor)), kFloats, values);
  }
  for (int64_t index = 0; index < count; ++index) values[index] *= factor;
}

HWY_NOINLINE void capScores(float* scores, int64_t count, float cap) {
  for (int64_t index = 0; index < count; index += kLanes) {
    const Vector ratio = hn::Div(hn::LoadU(kFloats, scores + index), splat(cap));
    hn::StoreU(hn::Mul(math::tanh(kFloats, ratio), splat(cap)), kFloats, scores + index);
  }
}

HWY_INLINE Vector masked(Vector score, Vector mask, bool replaces) {
  if (!replaces)
    return hn::Add(hn::IfThenZeroElse(hn::Le(mask, splat(kOverwhelming)), score), mask);
  return hn::IfThenElse(hn::Eq(mask, hn::Zero(kFloats)), score, mask);
}

/// The left factor of a product: element [row, step] is broadcast.
struct Factor {
  const float* data;
  int64_t rowStride;
  int64_t stepStride;
};

/// A tile of c, as `multiply` computes it.
template <int kVectors>
HWY_INLINE void multiplyTile(Factor a, int64_t steps, const float* b, float* c,
                             const float* decay) {
  constexpr int64_t kSums = int64_t{kTileRows} * kVectors;
  Vector sums[kSums];
  if (decay == nullptr) {
    RLX_UNROLLED
    for (Vector& sum : sums) sum = hn::Zero(kFloats);
  } else {
    RLX_UNROLLED
    for (int64_t index = 0; index < kSums; ++index) {
      const int64_t lane = index % kVectors * kLanes;
      sums[index] = hn::Mul(hn::Load(kFloats, c + index / kVectors * kWidth + lane),
                            hn::Load(kFloats, decay + lane));
    }
  }
  for (const float* const end = b + steps * kWidth; b != end; b += kWidth) {
    Vector right[kVectors];
    RLX_UNROLLED
    for (int64_t vector = 0; vector < kVectors; ++vector) {
      right[vector] = hn::Load(kFloats, b + vector * kLanes);
    }
    RLX_UNROLLED
    for (int64_t index = 0; index < kSums; ++index) {
      dense::accumulateInPlace(sums[index], splat(a.data[index / kVectors * a.rowStride]),
                               right[index % kVectors]);
    }
    a.data += a.stepStride;
  }
  RLX_UNROLLED
  for (int64_t index = 0; index < kSums; ++index) {
    hn::Store(sums[index], kFloats, c + index / kVectors * kWidth + index % kVectors * kLanes);
  }
}

/// c[row] = c[row] * decay + sum over step of a[row, step] * b[step], where b and c have a panel's
/// rows. A null `decay` stands for zeros.
template <int kVectors>
HWY_NOINLINE void multiply(Factor a, int64_t rows, int64_t steps, const float* b, float* c,
                           const float* decay) {
  for (int64_t row = 0; row < rows; row += kTileRows) {
    multiplyTile<kVectors>(a, steps, b, c + row * kWidth, decay);
    a.data += kTileRows * a.rowStride;
  }
}

/// Masks the block's scores and raises the panel's maxima to them. `decay` receives what that
/// makes of the earlier weights.
template <int kVectors>
HWY_INLINE void raiseMaxima(const Panel& panel, const KeyBlock& block, bool replaces,
                            float* decay) {
  Vector greatest[kVectors];
  RLX_UNROLLED
  for (int64_t vector = 0; vector < kVectors; ++vector) {
    greatest[vector] = hn::Load(kFloats, panel.greatest + vector * kLanes);
  }
  float* const scores = block.scores;
  const float* const mask = block.mask;
  const int64_t end = block.count * kWidth;
  int64_t row = 0;
  for (; row < block.firstMasked * kWidth; row += kWidth) {
    RLX_UNROLLED
    for (int64_t vector = 0; vector < kVectors; ++vector) {
      greatest[vector] =
          hn::Max(greatest[vector], hn::Load(kFloats, scores + row + vector * kLanes));
    }
  }
  for (; row < end; row += kWidth) {
    RLX_UNROLLED
    for (int64_t vector = 0; vector < kVectors; ++vector) {
      const int64_t at = row + vector * kLanes;
      const Vector score =
          masked(hn::Load(kFloats, scores + at), hn::Load(kFloats, mask + at), replaces);
      hn::Store(score, kFloats, scores + at);
      greatest[vector] = hn::Max(greatest[vector], score);
    }
  }
  RLX_UNROLLED
  for (int64_t vector = 0; vector < kVectors; ++vector) {
    float* const stored = panel.greatest + vector * kLanes;
    const Vector fall = hn::Sub(hn::Load(kFloats, stored), greatest[vector]);
    hn::Store(math::expOfNonPositive(kFloats, fall), kFloats, decay + vector * kLanes);
    hn::Store(greatest[vector], kFloats, stored);
  }
}

/// Turns one vector's column of scores into weights, and returns their sum.
HWY_NOINLINE Vector exponentiate(float* scores, int64_t rows, Vector greatest) {
  Vector total = hn::Zero(kFloats);
  for (int64_t row = 0; row < rows; row += kTileRows, scores += kTileRows * kWidth) {
    std::array<Vector, kTileRows> weights;
    RLX_UNROLLED
    for (int64_t way = 0; way < kTileRows; ++way) {
      weights[way] = hn::Sub(hn::Load(kFloats, scores + way * kWidth), greatest);
    }
    math::exponentiateTogether(kFloats, weights);
    RLX_UNROLLED
    for (int64_t way = 0; way < kTileRows; ++way) {
      hn::Store(weights[way], kFloats, scores + way * kWidth);
      total = hn::Add(total, weights[way]);
    }
  }
  return total;
}

template <int kVectors>
void attendWith(const Panel& panel, const KeyBlock& block, const Scoring& scoring) {
  float* const scores = block.scores;
  multiply<kVectors>({block.keys.data, block.keys.stride, 1}, block.count, panel.depth,
                     panel.queries, scores, nullptr);
  for (int64_t key = 0; productScaleOf(scoring) != 1 && key < block.count; ++key) {
    scaleAll(scores + key * kWidth, kVectors * kLanes, scoring.scale);
  }
  for (int64_t key = 0; scoring.cap != 0 && key < block.count; ++key) {
    capScores(scores + key * kWidth, kVectors * kLanes, scoring.cap);
  }
  HWY_ALIGN float decay[kWidth];
  raiseMaxima<kVectors>(panel, block, scoring.maskReplaces, decay);
  std::fill(scores + block.count * kWidth, scores + roundUp(block.count, kTileRows) * kWidth,
            -kInfinity);
  for (int64_t lane = 0; lane < kVectors * kLanes; lane += kLanes) {
    const Vector added =
        exponentiate(scores + lane, block.count, hn::Load(kFloats, panel.greatest + lane));
    const Vector total = hn::Load(kFloats, panel.total + lane);
    hn::Store(hn::MulAdd(total, hn::Load(kFloats, decay + lane), added), kFloats,
              panel.total + lane);
  }
  multiply<kVectors>({block.values.data, 1, block.values.stride}, panel.valueDepth, block.count,
                     scores, panel.sums, decay);
}

void attendBlock(const Panel& panel, const KeyBlock& block, const Scoring& scoring) {
  static constexpr std::array kByVectors = {attendWith<1>, attendWith<2>, attendWith<3>};
  kByVectors[panel.vectors - 1](panel, block, scoring);
}

void startPanel(const Panel& panel, float scale) {
  const int64_t depth = panel.depth;
  for (int64_t lane = 0; lane < panel.vectors * kLanes; lane += kLanes) {
    float* query = panel.queries + lane;
    for (int64_t row = 0; row < depth; ++row, query += kWidth) {
      hn::Store(hn::Mul(hn::Load(kFloats, query), splat(scale)), kFloats, query);
    }
    hn::Store(splat(kLowest), kFloats, panel.greatest + lane);
    hn::Store(hn::Zero(kFloats), kFloats, panel.total + lane);
  }
  std::fill_n(panel.sums, roundUp(panel.valueDepth, kTileRows) * kWidth, 0.0F);
}

bool finishPanel(const Panel& panel, bool zeroesNan, float scale) {
  const int64_t depth = panel.valueDepth;
  bool isFinite = true;
  for (int64_t lane = 0; lane < panel.vectors * kLanes; lane += kLanes) {
    const Vector total = hn::Load(kFloats, panel.total + lane);
    const Vector factor = hn::Div(splat(scale), total);
    const auto isSound = hn::Gt(total, hn::Zero(kFloats));
    const auto isKept = hn::Or(isSound, hn::FirstN(kFloats, zeroesNan ? 0 : kLanes));
    Vector zeroOrNan = hn::Zero(kFloats);
    float* sum = panel.sums + lane;
    for (int64_t row = 0; row < depth; ++row, sum += kWidth) {
      const Vector result = hn::Mul(hn::Load(kFloats, sum), factor);
      zeroOrNan = hn::Or(zeroOrNan, hn::Sub(result, result));
      hn::Store(hn::IfThenElseZero(isKept, result), kFloats, sum);
    }
    isFinite = isFinite && hn::AllFalse(kFloats, hn::And(isSound, hn::IsNaN(zeroOrNan)));
  }
  return isFinite;
}

Visibility surveyMask(const float* mask, int64_t keys, int vectors) {
  // A finite mask hides a key only from a query that sees some other key far better. A query that
  // sees none spreads its weight over all of them.
  constexpr float kSeen = -1e20F;
  float hidden = kOverwhelming;
  for (int64_t lane = 0; lane < vectors * kLanes; lane += kLanes) {
    auto sees = hn::MaskFalse(kFloats);
    for (int64_t key = 0; key < keys && !hn::AllTrue(kFloats, sees); ++key) {
      sees = hn::Or(sees, hn::Gt(hn::Load(kFloats, mask + key * kWidth + lane), splat(kSeen)));
    }
    if (!hn::AllTrue(kFloats, sees)) hidden = -kInfinity;
  }
  const auto liesWithin = [&](int64_t key, float lowest, float highest) HWY_ATTR {
    auto holds = hn::FirstN(kFloats, kLanes);
    for (int64_t lane = 0; lane < vectors * kLanes; lane += kLanes) {
      const Vector value = hn::Load(kFloats, mask + key * kWidth + lane);
      holds = hn::And(holds, hn::And(hn::Ge(value, splat(lowest)), hn::Le(value, splat(highest))));
    }
    return hn::AllTrue(kFloats, holds);
  };
  Visibility seen{.end = keys};
  while (seen.end > 0 && liesWithin(seen.end - 1, -kInfinity, hidden)) --seen.end;
  while (seen.begin < seen.end && liesWithin(seen.begin, -kInfinity, hidden)) ++seen.begin;
  seen.firstMasked = seen.begin;
  while (seen.firstMasked < seen.end && liesWithin(seen.firstMasked, 0, 0)) ++seen.firstMasked;
  return seen;
}

/// A cache comes from memory, which would otherwise be idle while further queries pass over a
/// block of it.
HWY_INLINE void prefetchNextBlock(Rows rows) {
  dense::prefetchAhead(rows.data, kBlockKeys * sizeof(float) * rows.stride);
}

// With few queries a tile is up to 3 rows by 4 keys, or by 4 vectors of a value: 12 + 3 + 1 of 16
// registers, and 7 loads for 12 multiplications.
constexpr int kFewRows = 3;
constexpr int kAbreast = 4;
constexpr int64_t kLineFloats = 16;

template <class Tag>
HWY_INLINE void storeSumOfQuads(Tag tag, hn::Vec<Tag> quads, float* target) {
  if constexpr (hn::MaxLanes(tag) == kAbreast) {
    hn::StoreU(quads, tag, target);
  } else {
    const hn::Half<Tag> half;
    storeSumOfQuads(half, hn::Add(hn::LowerHalf(half, quads), hn::UpperHalf(half, quads)), target);
  }
}

/// target[i] = the sum of the lanes of vectors[i]
HWY_INLINE void storeTotals(const Vector (&vectors)[kAbreast], float* target) {
  const auto fold = [](Vector a, Vector b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(kFloats, a, b), hn::InterleaveUpper(kFloats, a, b));
  };
  storeSumOfQuads(kFloats, fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3])),
                  target);
}

/// Of kAbreast keys, at a depth of whole vectors.
template <int kRows>
HWY_INLINE void dotsOfTile(Rows queries, Rows keys, int64_t depth, Sums scores) {
  Vector sums[kRows][kAbreast];
  RLX_UNROLLED
  for (int64_t index = 0; index < kRows * kAbreast; ++index) {
    sums[index / kAbreast][index % kAbreast] = hn::Zero(kFloats);
  }
  for (int64_t column = 0; column < depth; column += kLanes) {
    Vector parts[kRows];
    RLX_UNROLLED
    for (int64_t row = 0; row < kRows; ++row) {
      parts[row] = hn::LoadU(kFloats, queries.from(row).data + column);
    }
    RLX_UNROLLED
    for (int64_t key = 0; key < kAbreast; ++key) {
      const Rows place{keys.from(key).data + column, keys.stride};
      prefetchNextBlock(place);
      const Vector part = hn::LoadU(kFloats, place.data);
      RLX_UNROLLED
      for (int64_t row = 0; row < kRows; ++row) {
        sums[row][key] = hn::MulAdd(parts[row], part, sums[row][key]);
      }
    }
  }
  RLX_UNROLLED
  for (int64_t row = 0; row < kRows; ++row) storeTotals(sums[row], scores.from(row).data);
}

template <int kRows>
HWY_NOINLINE void dotsOfRows(Rows queries, Rows keys, int64_t count, int64_t depth, Sums scores) {
  for (int64_t key = 0; key < count; key += kAbreast) {
    dotsOfTile<kRows>(queries, keys.from(key), depth, {scores.data + key, scores.stride});
  }
}

HWY_NOINLINE float dot(const float* query, const float* key, int64_t depth) {
  Vector sum = hn::Zero(kFloats);
  for (; depth >= kLanes; depth -= kLanes, query += kLanes, key += kLanes) {
    sum = hn::MulAdd(hn::LoadU(kFloats, query), hn::LoadU(kFloats, key), sum);
  }
  if (depth > 0)
    sum = hn::MulAdd(dense::load<true>(query, depth), dense::load<true>(key, depth), sum);
  return hn::ReduceSum(kFloats, sum);
}

void dots(Rows queries, int64_t rows, Rows keys, int64_t count, int64_t depth, Sums scores) {
  constexpr std::array kByRows = {dotsOfRows<1>, dotsOfRows<2>, dotsOfRows<kFewRows>};
  const int64_t tiledKeys = count / kAbreast * kAbreast;
  const int64_t tiledDepth = depth / kLanes * kLanes;
  for (int64_t row = 0; row < rows; row += kFewRows) {
    kByRows[std::min<int64_t>(rows - row, kFewRows) - 1](queries.from(row), keys, tiledKeys,
                                                         tiledDepth, scores.from(row));
  }
  for (int64_t row = 0; row < rows; ++row) {
    const float* query = queries.from(row).data;
    float* target = scores.from(row).data;
    for (int64_t key = 0; tiledDepth < depth && key < tiledKeys; ++key) {
      target[key] += dot(query + tiledDepth, keys.from(key).data + tiledDepth, depth - tiledDepth);
    }
    for (int64_t key = tiledKeys; key < count; ++key)
      target[key] = dot(query, keys.from(key).data, depth);
  }
}

RowStatistics weigh(float* scores, const float* mask, int64_t count, const Scoring& scoring) {
  const auto isKey = [&](int64_t index)
                         HWY_ATTR { return hn::FirstN(kFloats, std::min(count - index, kLanes)); };
  for (int64_t index = 0; index < count; index += kLanes) {
    const Vector product = hn::IfThenElseZero(isKey(index), hn::LoadU(kFloats, scores + index));
    hn::StoreU(hn::Mul(product, splat(productScaleOf(scoring))), kFloats, scores + index);
  }
  if (scoring.cap != 0) capScores(scores, count, scoring.cap);
  Vector maxima = splat(kLowest);
  for (int64_t index = 0; index < count; index += kLanes) {
    Vector score = hn::LoadU(kFloats, scores + index);
    if (mask != nullptr) {
      score = masked(score, hn::LoadU(kFloats, mask + index), scoring.maskReplaces);
    }
    score = hn::IfThenElse(isKey(index), score, splat(-kInfinity));
    hn::StoreU(score, kFloats, scores + index);
    maxima = hn::Max(maxima, score);
  }
  const float greatest = hn::ReduceMax(kFloats, maxima);
  Vector total = hn::Zero(kFloats);
  for (int64_t index = 0; index < count; index += kLanes) {
    const Vector weight = math::expOfNonPositive(
        kFloats, hn::Sub(hn::LoadU(kFloats, scores + index), splat(greatest)));
    hn::StoreU(weight, kFloats, scores + index);
    total = hn::Add(total, weight);
  }
  return {greatest, hn::ReduceSum(kFloats, total)};
}

/// Over kVectors whole vectors of columns, or `columns` of one if kPartial.
template <int kRows, int kVectors, bool kPartial>
HWY_NOINLINE void accumulateTile(Rows weights, Rows values, int64_t count, int64_t columns,
                                 Sums target) {
  Vector sums[kRows][kVectors];
  RLX_UNROLLED
  for (int64_t index = 0; index < kRows * kVectors; ++index) {
    const float* place = target.from(index / kVectors).data + index % kVectors * kLanes;
    sums[index / kVectors][index % kVectors] = dense::load<kPartial>(place, columns);
  }
  for (int64_t key = 0; key < count; ++key) {
    Vector shares[kRows];
    RLX_UNROLLED
    for (int64_t row = 0; row < kRows; ++row) shares[row] = splat(weights.from(row).data[key]);
    RLX_UNROLLED
    for (int64_t vector = 0; vector < kVectors; ++vector) {
      const Rows place{values.from(key).data + vector * kLanes, values.stride};
      if (vector * kLanes % kLineFloats == 0) prefetchNextBlock(place);
      const Vector part = dense::load<kPartial>(place.data, columns);
      RLX_UNROLLED
      for (int64_t row = 0; row < kRows; ++row) {
        sums[row][vector] = hn::MulAdd(shares[row], part, sums[row][vector]);
      }
    }
  }
  RLX_UNROLLED
  for (int64_t index = 0; index < kRows * kVectors; ++index) {
    float* place = target.from(index / kVectors).data + index % kVectors * kLanes;
    dense::store<kPartial>(sums[index / kVectors][index % kVectors], place, columns);
  }
}

void accumulate(Rows weights, int64_t rows, Rows values, int64_t count, int64_t columns,
                Sums sums) {
  constexpr std::array kByRows = {accumulateTile<1, kAbreast, false>,
                                  accumulateTile<2, kAbreast, false>,
                                  accumulateTile<kFewRows, kAbreast, false>};
  for (int64_t column = 0; column < columns;) {
    const int64_t left = columns - column;
    auto* tile = accumulateTile<1, 1, true>;
    int64_t width = std::min(left, kLanes);
    int64_t height = 1;
    if (rows == 1 && left >= kLanes * 2 * kAbreast) {
      // A lone row needs as many sums in flight.
      tile = accumulateTile<1, 2 * kAbreast, false>;
      width = kLanes * 2 * kAbreast;
    } else if (left >= kLanes * kAbreast) {
      width = kLanes * kAbreast;
      height = kFewRows;
    }
    for (int64_t row = 0; row < rows; row += height) {
      if (height > 1) tile = kByRows[std::min(rows - row, height) - 1];
      tile(weights.from(row), {values.data + column, values.stride}, count, width,
           {sums.from(row).data + column, sums.stride});
    }
    column += width;
  }
}

}  // namespace

constexpr attention::Steps kSteps = {dense::kLanes, startPanel, attendBlock, finishPanel, scaleAll,
                                     surveyMask,    dots,       weigh,       accumulate};

}  // namespace rlx::cpu::HWY_NAMESPACE::attending
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu::attention {

const Steps& stepsFor(Isa isa) {
  return *RLX_FOR_ISA(isa, attending::kSteps);
}

}  // namespace rlx::cpu::attention
#endif
