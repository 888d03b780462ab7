#include "runtime/execution/thunk.h"

#include <algorithm>
#include <cinttypes>

#include "schemas/operand_generated.h"

namespace rlx::runtime {
namespace {

/// Products of extents stay safe to compute even where another extent is 0.
int64_t countElements(const BoundOperand& operand) {
  int64_t nonZero = 1;
  bool isEmpty = false;
  for (const int64_t extent : operand.extents()) {
    if (extent < 0) {
      fail(RLX_RUN_FAILED, "the shape %s has a negative extent",
           shapeText(operand.extents()).c_str());
    }
    isEmpty = isEmpty || extent == 0;
    if (__builtin_mul_overflow(nonZero, std::max<int64_t>(extent, 1), &nonZero) ||
        nonZero > kMaxBufferBytes) {
      fail(RLX_OUT_OF_MEMORY, "a tensor of shape %s is too large",
           shapeText(operand.extents()).c_str());
    }
  }
  return isEmpty ? 0 : nonZero;
}

BoundOperand boundDense(const BoundOperand& operand) {
  require(operand.isDense(), "a dense operand");
  return operand;
}

}  // namespace

bool BoundOperand::isDense() const {
  int64_t expected = 1;
  for (int axis = rank - 1; axis >= 0 && count > 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

bool BoundOperand::hasShapeOf(const BoundOperand& other) const {
  return std::ranges::equal(extents(), other.extents());
}

AxisShape BoundOperand::around(int axis) const {
  require(axis >= 0 && axis < rank, "an axis of the operand");
  AxisShape result{.axis = shape[axis]};
  for (int before = 0; before < axis; ++before) result.outer *= shape[before];
  for (int after = axis + 1; after < rank; ++after) result.inner *= shape[after];
  return result;
}

int64_t BoundOperand::rowStride() const {
  const int64_t columns = rank > 0 ? shape[rank - 1] : 1;
  if (count == 0 || rank == 0) return columns;
  require(columns == 1 || strides[rank - 1] == 1, "rows without gaps");
  int64_t stride = columns;
  int64_t rows = 1;
  for (int axis = rank - 2; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    if (rows == 1) stride = strides[axis];
    require(strides[axis] == stride * rows, "evenly spaced rows");
    rows *= shape[axis];
  }
  return stride;
}

AxisArray BoundOperand::broadcastStrides(std::span<const int64_t> target) const {
  require(std::ssize(target) == rank, "operands of one rank");
  AxisArray result{};
  for (int axis = 0; axis < rank; ++axis) {
    require(shape[axis] == 1 || shape[axis] == target[axis], "shapes that broadcast");
    result[axis] = shape[axis] == 1 ? 0 : strides[axis];
  }
  return result;
}

BoundOperand BoundOperand::row() const {
  require(rank > 0, "an operand with rows");
  BoundOperand result{.address = address, .type = type, .rank = rank - 1};
  std::copy(shape.begin() + 1, shape.end(), result.shape.begin());
  std::copy(strides.begin() + 1, strides.end(), result.strides.begin());
  result.count = countElements(result);
  return result;
}

BoundOperand Binder::input(const fb::Operand* operand) {
  require(operand != nullptr, "an operand");
  Buffer& buffer = executor_.buffers.at(operand->buffer());
  BoundOperand bound{.address = {&buffer.address, 0},
                     .type = static_cast<ElementType>(operand->elementType()),
                     .rank = static_cast<int>(operand->shape()->size())};
  require(buffer.scope.contains(stage_), "a buffer that exists at this point");
  if (bound.type == ElementType::String) bound.type = ElementType::Uint64;  // Its handle.
  require(isValid(bound.type), "a known element type");
  require(bound.rank <= kMaxRank && operand->strides()->size() == bound.rank, "an operand's rank");
  for (int axis = 0; axis < bound.rank; ++axis)
    bound.shape[axis] = value(operand->shape()->Get(axis));
  bound.count = countElements(bound);
  if (bound.count == 0) return bound;

  const int64_t offset = value(operand->offset());
  __int128_t low = offset;
  __int128_t high = low + 1;
  for (int axis = 0; axis < bound.rank; ++axis) {
    if (bound.shape[axis] == 1) {
      bound.strides[axis] = axis + 1 == bound.rank ? 1 : 0;
      continue;
    }
    bound.strides[axis] = value(operand->strides()->Get(axis));
    (bound.strides[axis] < 0 ? low : high) +=
        __int128_t{bound.strides[axis]} * (bound.shape[axis] - 1);
  }
  const int size = elementSize(bound.type);
  if (buffer.isGrowable && high * size <= kMaxBufferBytes && high > 0) {
    executor_.buffers.grow(buffer, static_cast<int64_t>(high * size));
  }
  require(low * size >= buffer.low && high * size <= buffer.high, "an operand inside its buffer");
  bound.address.offset = offset * size;
  operandBytes_ += std::min(bound.bytes(), static_cast<int64_t>(high - low) * size);
  return bound;
}

BoundOperand Binder::output(const fb::Operand* operand) {
  const BoundOperand bound = input(operand);
  const Buffer& buffer = executor_.buffers.at(operand->buffer());
  require(buffer.isWritable, "a writable result");
  // Otherwise strides of 0 could keep one thunk busy for ever, where no deadline reaches it.
  require(bound.bytes() <= buffer.high - buffer.low, "room for each element of a result");
  return bound;
}

BoundOperand Binder::denseInput(const fb::Operand* operand) {
  return boundDense(input(operand));
}

BoundOperand Binder::denseOutput(const fb::Operand* operand) {
  return boundDense(output(operand));
}

}  // namespace rlx::runtime
