#include "kernels/cpu/reduction/reduce.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/reduction/common.h"
#include "kernels/cpu/reduction/reduce_blocks.h"

namespace rlx::cpu {
namespace {

/// The running results of this many columns stay in the first-level cache.
constexpr int64_t kMostColumns = 2048;
/// Groups of rows whose results are added one after another, which bounds a sum's error.
constexpr int64_t kMostGroups = 32;
/// Keeps a stage's results much smaller than its input.
constexpr int64_t kFewestRows = 64;

/// One pass, which reduces each block of the axis: [outer, axis, inner] to [outer, blocks, inner].
struct Stage {
  explicit Stage(AxisShape input) : shape(input) {
    block.stride = shape.inner;
    block.width = evenPart(shape.inner, kMostColumns, kMostLanes);
    const int64_t mostRows = shape.inner == 1 ? kTaskElements
                                              : std::clamp(kTaskElements / block.width, kFewestRows,
                                                           kMostGroups * rowsPerGroup(shape.inner));
    block.length = evenPart(shape.axis, mostRows, kMostLanes);
    blocks = divideRoundingUp(shape.axis, block.length);
    strips = divideRoundingUp(shape.inner, block.width);
    if (blocks == 1 && strips == 1) {
      block.outer = evenPart(shape.outer, kTaskElements / (shape.axis * shape.inner));
    }
  }

  AxisShape result() const { return {shape.outer, blocks, shape.inner}; }
  int64_t tasks() const { return divideRoundingUp(shape.outer, block.outer) * blocks * strips; }
  int64_t resultBytes(ElementType type) const {
    return alignedBytes(shape.outer * blocks * shape.inner, elementSize(type));
  }
  /// What one worker needs to hold a block of `type`, widened.
  int64_t wideningBytes(ElementType type) const {
    if (type == computeTypeOf(type)) return 0;
    return alignedBytes(block.outer * block.length * block.width, elementSize(computeTypeOf(type)));
  }

  AxisShape shape;
  ReduceBlock block;  ///< Of a task that is not at an edge.
  int64_t blocks;
  int64_t strips;
};

/// Makes `block` dense.
void widen(Isa isa, ElementType type, const void* x, ReduceBlock& block, void* target) {
  const ElementType compute = computeTypeOf(type);
  if (block.width == block.stride) {
    convert(isa, type, x, compute, target, block.outer * block.length * block.width);
    return;
  }
  for (int64_t row = 0; row < block.length; ++row) {
    convert(isa, type, advance(x, row * block.stride, type), compute,
            advance(target, row * block.width, compute), block.width);
  }
  block.stride = block.width;
}

/// The results are of the compute type, and are divided by `divisor`.
void runStage(const Context& context, const Stage& stage, Reduction reduction, ElementType type,
              const void* x, void* y, int64_t divisor) {
  const ElementType compute = computeTypeOf(type);
  const auto function = reduceBlockFunction(context.isa, reduction, compute, stage.block);
  const AxisShape shape = stage.shape;
  parallelFor(context, stage.tasks(), [&](int64_t task, int worker) {
    const int64_t column = task % stage.strips * stage.block.width;
    const int64_t blockIndex = task / stage.strips % stage.blocks;
    const int64_t slab = task / stage.strips / stage.blocks * stage.block.outer;
    const int64_t row = blockIndex * stage.block.length;
    ReduceBlock block{.outer = std::min(stage.block.outer, shape.outer - slab),
                      .length = std::min(stage.block.length, shape.axis - row),
                      .width = std::min(stage.block.width, shape.inner - column),
                      .stride = shape.inner};
    const void* source = advance(x, (slab * shape.axis + row) * shape.inner + column, type);
    if (type != compute) {
      std::byte* widened = context.scratch + worker * stage.wideningBytes(type);
      widen(context.isa, type, source, block, widened);
      source = widened;
    }
    void* target = advance(y, (slab * stage.blocks + blockIndex) * shape.inner + column, compute);
    function(source, target, block);
    if (divisor != 1) {
      divideInPlace(context.isa, compute, target, block.outer * block.width, divisor);
    }
  });
}

void fillWithIdentity(Isa isa, Reduction reduction, ElementType type, ElementType resultType,
                      void* y, int64_t count) {
  uint64_t wide = 0;
  uint64_t element = 0;
  writeIdentity(reduction, type, &wide);
  convert(isa, computeTypeOf(type), &wide, resultType, &element, 1);
  for (int64_t index = 0; index < count; ++index) {
    std::memcpy(advance(y, index, resultType), &element, elementSize(resultType));
  }
}

bool isEmpty(AxisShape shape) {
  return shape.outer == 0 || shape.axis == 0 || shape.inner == 0;
}

}  // namespace

int64_t Reduce::scratchBytes(int workers) const {
  if (isEmpty(shape_)) return 0;
  const ElementType compute = computeTypeOf(type_);
  Stage stage(shape_);
  int64_t bytes = workers * stage.wideningBytes(type_);
  for (; stage.blocks > 1; stage = Stage(stage.result())) bytes += stage.resultBytes(compute);
  return resultType_ == compute ? bytes : bytes + stage.resultBytes(compute);
}

void Reduce::run(const Context& context, const void* x, void* y) const {
  const int64_t results = shape_.outer * shape_.inner;
  if (isEmpty(shape_)) {
    fillWithIdentity(context.isa, reduction_, type_, resultType_, y, results);
    return;
  }
  const ElementType compute = computeTypeOf(type_);
  Stage stage(shape_);
  std::byte* spare = context.scratch + context.workerCount() * stage.wideningBytes(type_);
  Reduction reduction = reduction_;
  ElementType type = type_;
  for (; stage.blocks > 1; stage = Stage(stage.result())) {
    runStage(context, stage, reduction, type, x, spare, 1);
    x = spare;
    spare += stage.resultBytes(compute);
    reduction = combinerOf(reduction);
    type = compute;
  }
  const int64_t divisor = reduction_ == Reduction::Mean ? shape_.axis : 1;
  runStage(context, stage, reduction, type, x, resultType_ == compute ? y : spare, divisor);
  if (resultType_ != compute) convert(context.isa, compute, spare, resultType_, y, results);
}

}  // namespace rlx::cpu
