#include "kernels/cpu/reduction/reduce_blocks.h"

#include <array>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/reduction/common.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduction/reduce_blocks.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/reduction/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

enum class Term : uint8_t { Plain, Square, Absolute };

template <Term kTerm, typename V>
HWY_INLINE V termOf(V value) {
  if constexpr (kTerm == Term::Square) return hn::Mul(value, value);
  if constexpr (kTerm == Term::Absolute) return hn::Abs(value);
  return value;
}

template <Term kTerm, typename T, typename Count>
HWY_INLINE VectorOf<T> loadTerm(const T* source, Count count) {
  return termOf<kTerm>(loadLanes(source, count));
}

template <typename Operation, Term kTerm, typename T>
HWY_NOINLINE void reduceRows(const void* source, void* target, const ReduceBlock& block) {
  const auto* x = static_cast<const T*>(source);
  auto* y = static_cast<T*>(target);
  const int64_t length = block.length;
  const auto term = [&](int64_t index, auto count)
                        HWY_ATTR { return loadTerm<kTerm>(x + index, count); };
  for (int64_t row = 0; row < block.outer; ++row, x += length) {
    if constexpr (std::is_same_v<Operation, AddOperation> && hwy::IsFloat<T>()) {
      y[row] = static_cast<T>(sumRow<T>(length, term));
    } else {
      y[row] = foldSpan<Operation, T>(0, length, term);
    }
  }
}

/// One core reads memory about a quarter faster as this many sequential streams than as one.
constexpr int64_t kStreams = 4;

/// Reduces kStreams runs of `length`, which start `spacing` apart, in step.
template <typename Operation, Term kTerm>
HWY_NOINLINE std::array<double, kStreams> foldStreams(const float* x, int64_t spacing,
                                                      int64_t length) {
  constexpr bool kIsSum = std::is_same_v<Operation, AddOperation>;
  const int64_t span = kIsSum ? kSerialTerms * kLanesOf<float> : length;
  const auto identity = identityOf<Operation, float>();
  std::array<double, kStreams> results{};
  for (int64_t begin = 0; begin < length; begin += span) {
    std::array totals{identity, identity, identity, identity};
    forEachVector<float>(std::min(span, length - begin), [&](int64_t index, auto count) HWY_ATTR {
#pragma GCC unroll 4
      for (int64_t stream = 0; stream < kStreams; ++stream) {
        const auto term = loadTerm<kTerm>(x + stream * spacing + begin + index, count);
        totals[stream] = Operation::combine(totals[stream], fillAfter(term, count, identity));
      }
    });
#pragma GCC unroll 4
    for (int64_t stream = 0; stream < kStreams; ++stream) {
      const double total = foldLanes<Operation>(totals[stream]);
      results[stream] = kIsSum ? results[stream] + total : total;
    }
  }
  return results;
}

/// For a block that is likely to come from memory. The streams are quarters of the rows, and then
/// quarters of each row that is left over.
template <typename Operation, Term kTerm>
void reduceStreamedRows(const void* source, void* target, const ReduceBlock& block) {
  const auto* x = static_cast<const float*>(source);
  auto* y = static_cast<float*>(target);
  const int64_t length = block.length;
  const int64_t rowsEach = block.outer / kStreams;
  for (int64_t row = 0; row < rowsEach; ++row) {
    const auto results = foldStreams<Operation, kTerm>(x + row * length, rowsEach * length, length);
    for (int64_t stream = 0; stream < kStreams; ++stream) {
      y[stream * rowsEach + row] = static_cast<float>(results[stream]);
    }
  }
  const int64_t quarter = length / kStreams & -kLanesOf<float>;
  const int64_t covered = kStreams * quarter;
  for (int64_t row = kStreams * rowsEach; row < block.outer; ++row) {
    const float* start = x + row * length;
    float rest = Operation::template kIdentity<float>;
    if (covered < length) {
      reduceRows<Operation, kTerm, float>(start + covered, &rest, {.length = length - covered});
    }
    double total = rest;
    if (quarter > 0) {
      for (const double part : foldStreams<Operation, kTerm>(start, quarter, quarter)) {
        total = combineScalars<Operation>(total, part);
      }
    }
    y[row] = static_cast<float>(total);
  }
}

/// For rows of at most four vectors, where loop set-up and latency are the whole cost.
template <typename Operation, Term kTerm, typename T>
HWY_NOINLINE void reduceShortRows(const void* source, void* target, const ReduceBlock& block) {
  constexpr int64_t kLanes = kLanesOf<T>;
  const auto* x = static_cast<const T*>(source);
  auto* y = static_cast<T*>(target);
  const int64_t length = block.length;
  const int64_t whole = (length - 1) & -kLanes;
  const auto present = hn::FirstN(TagOf<T>(), length - whole);
  for (int64_t row = 0; row < block.outer; ++row, x += length) {
    // A plain load takes its data from a store still in flight, as in a loop's carry.
    auto total = length - whole == kLanes
                     ? loadTerm<kTerm>(x + whole, AllLanes{})
                     : hn::IfThenElse(present, loadTerm<kTerm>(x + whole, length - whole),
                                      identityOf<Operation, T>());
    for (int64_t index = 0; index < whole; index += kLanes) {
      total = Operation::combine(total, loadTerm<kTerm>(x + index, AllLanes{}));
    }
    y[row] = foldLanes<Operation>(total);
  }
}

/// For one short row of whole vectors, as in a loop's test for convergence.
template <typename Operation, Term kTerm>
void reduceOneRow(const void* source, void* target, const ReduceBlock& block) {
  const auto* x = static_cast<const float*>(source);
  auto total = loadTerm<kTerm>(x, AllLanes{});
  for (int64_t index = kLanesOf<float>; index < block.length; index += kLanesOf<float>) {
    total = Operation::combine(total, loadTerm<kTerm>(x + index, AllLanes{}));
  }
  *static_cast<float*>(target) = foldLanes<Operation>(total);
}

/// For many rows of two to four elements, such as coordinates. Each lane takes one row.
template <typename Operation, Term kTerm>
void reduceTuples(const void* source, void* target, const ReduceBlock& block) {
  constexpr int64_t kLanes = kLanesOf<float>;
  const TagOf<float> d;
  const auto* x = static_cast<const float*>(source);
  auto* y = static_cast<float*>(target);
  const int64_t length = block.length;
  int64_t rows = block.outer;
  for (; rows >= kLanes; rows -= kLanes, x += kLanes * length, y += kLanes) {
    std::array<VectorOf<float>, 4> parts;
    parts.fill(identityOf<Operation, float>());
    switch (length) {
      case 2: hn::LoadInterleaved2(d, x, parts[0], parts[1]); break;
      case 3: hn::LoadInterleaved3(d, x, parts[0], parts[1], parts[2]); break;
      default: hn::LoadInterleaved4(d, x, parts[0], parts[1], parts[2], parts[3]);
    }
    storeLanes(
        Operation::combine(Operation::combine(termOf<kTerm>(parts[0]), termOf<kTerm>(parts[1])),
                           Operation::combine(termOf<kTerm>(parts[2]), termOf<kTerm>(parts[3]))),
        y);
  }
  reduceShortRows<Operation, kTerm, float>(x, y, {.outer = rows, .length = length});
}

/// Combines one vector from each of `rows` rows.
template <typename Operation, Term kTerm, typename T, typename Count>
HWY_INLINE VectorOf<T> foldColumn(const T* x, int64_t rows, int64_t stride, Count count) {
  const auto term = [&](int64_t row) HWY_ATTR { return loadTerm<kTerm>(x + row * stride, count); };
  auto total = identityOf<Operation, T>();
  for (; rows >= 4; rows -= 4, x += 4 * stride) {
    const auto four = Operation::combine(Operation::combine(term(0), term(1)),
                                         Operation::combine(term(2), term(3)));
    total = Operation::combine(total, four);
  }
  for (int64_t row = 0; row < rows; ++row) total = Operation::combine(total, term(row));
  return total;
}

template <typename Operation, Term kTerm, typename T>
void reduceColumns(const void* source, void* target, const ReduceBlock& block) {
  const auto [outer, length, width, stride] = block;
  const auto* x = static_cast<const T*>(source);
  auto* y = static_cast<T*>(target);
  const int64_t group = rowsPerGroup(stride);
  for (int64_t slab = 0; slab < outer; ++slab, x += length * stride, y += width) {
    for (int64_t row = 0; row < length; row += group) {
      const int64_t rows = std::min(group, length - row);
      forEachVector<T>(width, [&](int64_t index, auto count) HWY_ATTR {
        auto total = foldColumn<Operation, kTerm>(x + row * stride + index, rows, stride, count);
        if (row > 0) total = Operation::combine(total, loadLanes(y + index, count));
        storeLanes(total, y + index, count);
      });
    }
  }
}

template <typename Operation, Term kTerm, typename T>
ReduceBlockFunction forShape(const ReduceBlock& block) {
  if (block.stride != 1) return reduceColumns<Operation, kTerm, T>;
  if constexpr (std::is_same_v<T, float>) {
    const bool isTuple = block.length >= 2 && block.length <= 4;
    if (isTuple && block.outer >= kLanesOf<T>) return reduceTuples<Operation, kTerm>;
    if (block.length <= 4 * kLanesOf<T>) {
      const bool isOneRow = block.outer == 1 && block.length % kLanesOf<T> == 0;
      return isOneRow ? reduceOneRow<Operation, kTerm> : reduceShortRows<Operation, kTerm, T>;
    }
    if (block.outer * block.length > kTaskElements / 4) return reduceStreamedRows<Operation, kTerm>;
  }
  return reduceRows<Operation, kTerm, T>;
}

}  // namespace

template <typename T>
ReduceBlockFunction chooseExtreme(Reduction reduction, const ReduceBlock& block) {
  return reduction == Reduction::Max ? forShape<MaxOperation, Term::Plain, T>(block)
                                     : forShape<MinOperation, Term::Plain, T>(block);
}

template <typename T>
ReduceBlockFunction chooseReduce(Reduction reduction, const ReduceBlock& block) {
  switch (reduction) {
    case Reduction::Max:
    case Reduction::Min: return chooseExtreme<T>(reduction, block);
    case Reduction::Product: return forShape<MultiplyOperation, Term::Plain, T>(block);
    case Reduction::SumOfSquares: return forShape<AddOperation, Term::Square, T>(block);
    case Reduction::SumOfAbsolutes: return forShape<AddOperation, Term::Absolute, T>(block);
    default: return forShape<AddOperation, Term::Plain, T>(block);
  }
}

template <typename T>
void divideAll(void* target, int64_t length, int64_t divisor) {
  auto* values = static_cast<T*>(target);
  int64_t index = 0;
  if constexpr (hwy::IsFloat<T>()) {
    const auto divisors = splat(static_cast<T>(divisor));
    for (; index + kLanesOf<T> <= length; index += kLanesOf<T>) {
      storeLanes(hn::Div(loadLanes(values + index), divisors), values + index);
    }
  }
  for (; index < length; ++index) values[index] /= static_cast<T>(divisor);
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

namespace baseline = HWY_STATIC_NAMESPACE;

ReduceBlockFunction reduceBlockFunction(Isa isa, Reduction reduction, ElementType computeType,
                                        const ReduceBlock& block) {
  if (computeType == ElementType::Float32) {
    return RLX_FOR_ISA(isa, chooseReduce<float>)(reduction, block);
  }
  if (computeType == ElementType::Float64) return baseline::chooseReduce<double>(reduction, block);
  // Wrapping sums and products have the same bits, signed or not.
  if (computeType == ElementType::Uint64) {
    if (reduction == Reduction::Max || reduction == Reduction::Min) {
      return baseline::chooseExtreme<uint64_t>(reduction, block);
    }
    if (reduction == Reduction::SumOfAbsolutes) reduction = Reduction::Sum;
  }
  return baseline::chooseReduce<int64_t>(reduction, block);
}

void divideInPlace(Isa isa, ElementType computeType, void* values, int64_t count, int64_t divisor) {
  switch (computeType) {
    case ElementType::Float32: return RLX_FOR_ISA(isa, divideAll<float>)(values, count, divisor);
    case ElementType::Float64: return baseline::divideAll<double>(values, count, divisor);
    case ElementType::Uint64: return baseline::divideAll<uint64_t>(values, count, divisor);
    default: return baseline::divideAll<int64_t>(values, count, divisor);
  }
}

}  // namespace rlx::cpu
#endif
