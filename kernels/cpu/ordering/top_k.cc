#include "kernels/cpu/ordering/top_k.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/ordering/candidates.h"
#include "kernels/cpu/ordering/key_sort.h"
#include "kernels/cpu/ordering/keys.h"
#include "kernels/cpu/ordering/top_few.h"
#include "kernels/cpu/reduction/common.h"

namespace rlx::cpu {

TopK::TopK(ElementType type, AxisShape shape, int64_t k, bool descending)
    : type_(type),
      shape_(shape),
      k_(k),
      descending_(descending),
      filters_(canFilter(shape.axis, k)) {
  // In elements streamed: each one that is sorted costs as much as some dozens.
  constexpr int64_t kSortingCost = 64;
  const int64_t lineCost = 2 * shape.axis + kSortingCost * ((filters_ ? 2 * k : shape.axis) + 4);
  takesFew_ = type == ElementType::Float32 && TopFew{shape, k, descending}.pays();
  linesPerTask_ =
      evenPart(shape.outer * shape.inner, kTaskElements / lineCost, takesFew_ ? kMostLanes : 1);
  if (takesFew_) return;

  const auto reserve = [&](int64_t count, int64_t size) {
    return std::exchange(layout_.end, layout_.end + alignedBytes(count, size));
  };
  const int keySize = std::max(elementSize(type), 4);
  layout_.keys = reserve(shape.axis, keySize);
  layout_.spareKeys = reserve(shape.axis, keySize);
  layout_.positions = reserve(shape.axis, sizeof(uint32_t));
  layout_.sparePositions = reserve(shape.axis, sizeof(uint32_t));
  layout_.line = reserve(shape.inner > 1 ? shape.axis : 0, elementSize(type));
  layout_.floats =
      reserve(filters_ && type != ElementType::Float32 ? shape.axis : 0, sizeof(float));
  layout_.filter = reserve(filters_ ? filterFloats(k) : 0, sizeof(float));
}

int64_t TopK::scratchBytes(int workers) const {
  return workers * layout_.end;
}

template <typename Bits>
void TopK::selectLine(const Context& context, const Bits* x, Bits* values, int64_t* indices,
                      std::byte* scratch) const {
  using Key = std::conditional_t<sizeof(Bits) == 8, uint64_t, uint32_t>;
  const KeyArrays<Key> arrays{reinterpret_cast<Key*>(scratch + layout_.keys),
                              reinterpret_cast<uint32_t*>(scratch + layout_.positions),
                              reinterpret_cast<Key*>(scratch + layout_.spareKeys),
                              reinterpret_cast<uint32_t*>(scratch + layout_.sparePositions)};
  const int64_t length = shape_.axis;
  const int64_t stride = shape_.inner;
  if (stride > 1) {
    auto* line = reinterpret_cast<Bits*>(scratch + layout_.line);
    for (int64_t index = 0; index < length; ++index) line[index] = x[index * stride];
    x = line;
  }
  int64_t count = length;
  if (filters_) {
    // Rounding to float32 keeps the order, but may make ties of values that differ.
    const void* floats = x;
    if (type_ != ElementType::Float32) {
      convert(context.isa, type_, x, ElementType::Float32, scratch + layout_.floats, length);
      floats = scratch + layout_.floats;
    }
    const bool isExact = sizeof(Bits) < 4 || type_ == ElementType::Float32;
    count = findCandidates(context.isa, static_cast<const float*>(floats), length,
                           {.k = k_, .least = !descending_, .allTies = !isExact},
                           reinterpret_cast<float*>(scratch + layout_.filter), arrays.positions);
  } else {
    std::iota(arrays.positions, arrays.positions + length, 0);
  }
  const KeyEncoder encode(type_, descending_);
  for (int64_t index = 0; index < count; ++index) {
    arrays.keys[index] = encode(x[arrays.positions[index]]);
  }
  const uint32_t* order = sortByKey(context, arrays, count);
  if (StopPoll(context).mustStopAfter(count)) return;
  for (int64_t rank = 0, k = k_; rank < k; ++rank) {
    values[rank * stride] = x[order[rank]];
    indices[rank * stride] = order[rank];
  }
}

void TopK::run(const Context& context, const void* x, void* values, int64_t* indices) const {
  if (k_ == 0) return;
  const int64_t lines = shape_.outer * shape_.inner;
  parallelFor(context, divideRoundingUp(lines, linesPerTask_), [&](int64_t task, int worker) {
    const int64_t end = std::min(lines, (task + 1) * linesPerTask_);
    if (takesFew_) {
      TopFew{shape_, k_, descending_}.run(context.isa, static_cast<const float*>(x),
                                          static_cast<float*>(values), indices,
                                          task * linesPerTask_, end);
      return;
    }
    for (int64_t line = task * linesPerTask_; line < end; ++line) {
      const int64_t slab = line / shape_.inner;
      const int64_t column = line % shape_.inner;
      const int64_t source = slab * shape_.axis * shape_.inner + column;
      const int64_t target = slab * k_ * shape_.inner + column;
      withBitsOfSize(elementSize(type_), [&]<typename Bits>(Bits /*type*/) {
        selectLine(context, static_cast<const Bits*>(x) + source,
                   static_cast<Bits*>(values) + target, indices + target,
                   context.scratch + worker * layout_.end);
      });
    }
  });
}

}  // namespace rlx::cpu
