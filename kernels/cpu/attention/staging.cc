#include "kernels/cpu/attention/staging.h"

#include <algorithm>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/elementwise/copy.h"

namespace rlx::cpu::attention {
namespace {

void copyPlane(Isa isa, const CopyPlane& plane, const void* source, float* target) {
  if (plane.rows == 0 || plane.columns == 0) return;
  choosePlaneCopier(plane, sizeof(float), isa)(plane, static_cast<const std::byte*>(source),
                                               reinterpret_cast<std::byte*>(target));
}

}  // namespace

int64_t ScratchLayout::addFloats(int64_t rows, int64_t columns) {
  constexpr int64_t kTooMany = int64_t{1} << 48;
  int64_t count = 0;
  if (__builtin_mul_overflow(rows, columns, &count)) count = kTooMany;
  const int64_t offset = bytes_;
  bytes_ += roundUp(std::min(count, kTooMany) * int64_t{sizeof(float)}, kScratchAlignment);
  return offset;
}

void loadRows(Isa isa, const HeadTensor& source, HeadRows place, int64_t columns, float* target,
              int64_t targetStride) {
  if (source.type == ElementType::Float32) {
    const CopyPlane plane{.rows = place.rows.size(),
                          .columns = columns,
                          .sourceRowStride = source.rowStride,
                          .targetRowStride = targetStride};
    copyPlane(isa, plane, source.at(place.batch, place.head, place.rows.begin), target);
    return;
  }
  for (int64_t row = place.rows.begin; row < place.rows.end; ++row, target += targetStride) {
    convert(isa, source.type, source.at(place.batch, place.head, row), ElementType::Float32, target,
            columns);
  }
}

Rows floatRows(Isa isa, const HeadTensor& source, HeadRows place, int64_t columns, float* room) {
  if (source.type == ElementType::Float32) {
    return {reinterpret_cast<const float*>(source.at(place.batch, place.head, place.rows.begin)),
            source.rowStride};
  }
  loadRows(isa, source, place, columns, room, columns);
  return {room, columns};
}

void transposeRows(Isa isa, Rows source, int64_t rows, int64_t columns, float* target,
                   int64_t targetStride) {
  const CopyPlane plane{.rows = columns,
                        .columns = rows,
                        .sourceRowStride = 1,
                        .sourceColumnStride = source.stride,
                        .targetRowStride = targetStride};
  copyPlane(isa, plane, source.data, target);
}

void evaluateMask(const AttentionMask& mask, HeadRows queries, IndexRange keys, float* target,
                  int64_t targetStride, std::byte* scratch) {
  std::array<BlockOperand, Program::kMaxOperands> operands;
  for (int index = 0; index < mask.inputCount; ++index) {
    const HeadTensor& input = mask.inputs[index];
    operands[index] = {input.at(queries.batch, queries.head, queries.rows.begin, keys.begin),
                       input.rowStride, input.columnStride};
  }
  operands[mask.inputCount] = {reinterpret_cast<std::byte*>(target), targetStride};
  // The compiler puts nothing here that can fail.
  static_cast<void>(
      mask.program->runBlock(queries.rows.size(), keys.size(), operands.data(), scratch));
}

int64_t maskScratchBytes(const AttentionMask& mask) {
  return mask.program != nullptr ? mask.program->blockScratchBytes() : 0;
}

}  // namespace rlx::cpu::attention
