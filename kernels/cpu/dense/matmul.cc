#include "kernels/cpu/dense/matmul.h"

#include <algorithm>
#include <array>

namespace rlx::cpu {
namespace {

/// Whether a right-hand side that was not packed ahead of time is best read where it lies.
bool readsInPlace(const MatMulShape& shape) {
  if (shape.bColumnStride != 1 || shape.columns % kPanelColumns != 0) return false;
  constexpr int64_t kCachedElements = 8 * 1024;
  return shape.rows <= kTileRows || shape.depth * shape.bRowStride <= kCachedElements;
}

}  // namespace

int64_t MatMulShape::batchCount() const {
  int64_t count = 1;
  for (int axis = 0; axis < batchRank; ++axis) count *= batch[axis];
  return count;
}

MatMulShape::Offsets MatMulShape::offsetsOf(int64_t batchNumber) const {
  Offsets offsets;
  for (int axis = batchRank - 1; axis >= 0; --axis) {
    const int64_t index = batchNumber % batch[axis];
    batchNumber /= batch[axis];
    offsets.a += index * aBatchStrides[axis];
    offsets.b += index * bBatchStrides[axis];
    offsets.y += index * yBatchStrides[axis];
  }
  return offsets;
}

MatMulShape MatMulShape::withBatchesAsRows() const {
  MatMulShape shape = *this;
  for (; shape.batchRank > 0; --shape.batchRank) {
    const int axis = shape.batchRank - 1;
    if (shape.batch[axis] == 1) continue;
    if (shape.bBatchStrides[axis] != 0) break;
    if (shape.rows == 1) {
      shape.aRowStride = shape.aBatchStrides[axis];
      shape.yRowStride = shape.yBatchStrides[axis];
    }
    if (shape.aBatchStrides[axis] != shape.rows * shape.aRowStride ||
        shape.yBatchStrides[axis] != shape.rows * shape.yRowStride) {
      break;
    }
    shape.rows *= shape.batch[axis];
  }
  return shape;
}

struct MatMulKernel::Operands {
  const float* a;
  const float* b;
  float* y;
  const Epilogue& epilogue;
  float* scratch;
};

MatMulKernel::MatMulKernel(const MatMulShape& shape, Isa isa, int workers)
    : shape_(shape.withBatchesAsRows()),
      multiply_(blockKernel(isa)),
      blocking_({shape_.batchCount(), shape_.rows, shape_.columns, shape_.depth}, isa, workers),
      workers_(workers) {
  directProduct_ = {.rows = shape_.rows,
                    .columns = shape_.columns,
                    .depth = shape_.depth,
                    .aRowStride = shape_.aRowStride,
                    .bRowStride = shape_.packed ? kPanelColumns : shape_.bRowStride,
                    .bColumnStride = shape_.packed ? 1 : shape_.bColumnStride,
                    .yRowStride = shape_.yRowStride};
  direct_ = findDirectKernel(directProduct_, isa);
  if (direct_ != nullptr) {
    isOneDirectCall_ = shape_.batchRank == 0 && blocking_.tasks.parts == 1;
    return;
  }
  const bool packs = !shape_.packed && !readsInPlace(shape_);
  int64_t depthLimit = kMaxBlockDepth;
  if (packs) {
    depthLimit = 256;  // What was packed must still be in cache when it is read.
  } else if (!shape_.packed && shape_.rows <= kTileRows) {
    // Nothing is read twice. Short rows stream best in one piece, and long ones a few at a time.
    depthLimit = shape_.bRowStride > 256 ? 16 : 8192;
  }
  depth_ = splitAtMost(shape_.depth, 16, depthLimit);
  if (packs) packingElements_ = packedElements(depth_.largest(), blocking_.columns.largest());
  isOneTileRow_ = !packs && shape_.rows <= kTileRows && shape_.batchRank == 0 &&
                  depth_.parts == 1 && blocking_.tasks.parts == 1;
}

void MatMulKernel::expectRepeats() {
  // From the size of a small second-level cache to twice that of a large one.
  constexpr int64_t kFewestWeights = int64_t{64} * 1024;
  constexpr int64_t kMostWeights = int64_t{1024} * 1024;
  const int64_t weights = shape_.depth * shape_.columns;
  turns_ = shape_.packed && direct_ == nullptr && shape_.batchRank == 0 && shape_.rows > 0 &&
           shape_.rows <= kTileRows && weights > kFewestWeights && weights <= kMostWeights;
  if (!turns_) return;
  isOneTileRow_ = false;
  // A worker that keeps one share of the weights from run to run finds it in its own cache.
  const int64_t tasks = std::min<int64_t>(blocking_.tasks.parts, workers_);
  constexpr int64_t kPartColumns = 128;
  Split& columns = blocking_.columns;
  columns.parts =
      std::min(columns.units(), roundUp(divideRoundingUp(columns.extent, kPartColumns), tasks));
  blocking_.rows.parts = 1;
  blocking_.tasks = {.extent = columns.parts, .parts = std::min(tasks, columns.parts)};
}

Panels MatMulKernel::panelsOf(const float* b) const {
  if (shape_.packed) return {.data = b, .panelStride = shape_.depth * kPanelColumns};
  return {.data = b, .panelStride = kPanelColumns, .rowStride = shape_.bRowStride};
}

void MatMulKernel::runBlocks(const Context& context, const float* a, const float* b, float* y,
                             const Epilogue& epilogue) const {
  if (isOneTileRow_) {
    // The step of a recurrence takes a hundred nanoseconds: it can't afford the general path.
    std::array<const float*, kTileRows> rows;
    for (int64_t row = 0; row < shape_.rows; ++row) rows[row] = a + row * shape_.aRowStride;
    static constexpr int64_t kStart = 0;
    multiply_({.rows = rows.data(),
               .rowCount = shape_.rows,
               .segments = &kStart,
               .segmentDepth = shape_.depth,
               .b = panelsOf(b),
               .columns = shape_.columns,
               .y = y,
               .yStride = shape_.yRowStride,
               .epilogue = epilogue});
    epilogue.finishBlock({0, shape_.rows}, {0, shape_.columns}, 0);
    return;
  }
  const Operands operands{a, b, y, epilogue, reinterpret_cast<float*>(context.scratch)};
  parallelFor(context, blocking_.tasks.parts, [&](int64_t task, int worker) {
    const IndexRange parts = blocking_.tasks[task];
    StopPoll poll(context);
    for (int64_t number = parts.begin; number < parts.end; ++number) {
      const Blocking::Part part =
          blocking_.part(isBackwards_ ? parts.begin + parts.end - 1 - number : number);
      if (poll.mustStopAfter((part.rows.size() + part.columns.size()) * shape_.depth)) return;
      direct_ != nullptr ? runDirectPart(operands, part, worker) : runPart(operands, part, worker);
    }
  });
}

void MatMulKernel::runDirectPart(const Operands& operands, const Blocking::Part& part,
                                 int worker) const {
  const MatMulShape::Offsets offsets = shape_.offsetsOf(part.batch);
  const int64_t firstRow = part.batch * shape_.rows + part.rows.begin;
  DirectProduct product = directProduct_;
  product.rows = part.rows.size();
  product.columns = part.columns.size();
  direct_(product, operands.a + offsets.a + part.rows.begin * product.aRowStride,
          operands.b + offsets.b + part.columns.begin * product.bColumnStride,
          operands.y + offsets.y + part.rows.begin * product.yRowStride + part.columns.begin,
          operands.epilogue.from(firstRow, part.columns.begin));
  operands.epilogue.finishBlock({firstRow, firstRow + product.rows}, part.columns, worker);
}

void MatMulKernel::runPart(const Operands& operands, const Blocking::Part& part, int worker) const {
  const MatMulShape::Offsets offsets = shape_.offsetsOf(part.batch);
  std::array<const float*, kMaxBlockRows> rows;
  for (int64_t row = 0; row < part.rows.size(); ++row) {
    rows[row] = operands.a + offsets.a + (part.rows.begin + row) * shape_.aRowStride;
  }
  const int64_t firstRow = part.batch * shape_.rows + part.rows.begin;
  const Epilogue epilogue = operands.epilogue.from(firstRow, part.columns.begin);
  const Panels b = panelsOf(operands.b + offsets.b);
  const auto weightsAt = [&](int64_t row, int64_t column) {
    return b.data + panelOffset(column, b.panelStride) + row * b.rowStride;
  };

  Block block{
      .rows = rows.data(),
      .rowCount = part.rows.size(),
      .b = b,
      .columns = part.columns.size(),
      .y = operands.y + offsets.y + part.rows.begin * shape_.yRowStride + part.columns.begin,
      .yStride = shape_.yRowStride};
  for (int64_t step = 0; step < depth_.parts; ++step) {
    const IndexRange depth = depth_[step];
    const bool last = step + 1 == depth_.parts;
    if (packingElements_ == 0) {
      block.b.data = weightsAt(depth.begin, part.columns.begin);
      block.upcoming = last ? weightsAt(0, part.columns.end % shape_.columns)
                            : weightsAt(depth.end, part.columns.begin);
    } else {
      float* packed = operands.scratch + worker * packingElements_;
      packPanels({b.data + depth.begin * b.rowStride + part.columns.begin * shape_.bColumnStride,
                  depth.size(), block.columns, b.rowStride, shape_.bColumnStride},
                 packed);
      block.b = {.data = packed, .panelStride = depth.size() * kPanelColumns};
    }
    block.segments = &depth.begin;
    block.segmentDepth = depth.size();
    block.setDepthStep(epilogue, step == 0, last);
    multiply_(block);
  }
  epilogue.finishBlock({firstRow, firstRow + block.rowCount}, part.columns, worker);
}

void integerMatMul(const Context& context, const MatMulShape& shape, const uint64_t* a,
                   const uint64_t* b, uint64_t* y) {
  const int64_t rows = shape.batchCount() * shape.rows;
  if (rows == 0 || shape.columns == 0) return;
  constexpr double kScalarCost = 16;
  const double work =
      kScalarCost * static_cast<double>(rows * shape.columns) * static_cast<double>(shape.depth);
  const Split tasks{.extent = rows, .parts = tasksFor(work, context.workerCount())};
  parallelFor(context, tasks.parts, [&](int64_t task, int) {
    const IndexRange range = tasks[task];
    StopPoll poll(context);
    for (int64_t number = range.begin; number < range.end; ++number) {
      if (poll.mustStopAfter(shape.depth * shape.columns)) return;
      const MatMulShape::Offsets offsets = shape.offsetsOf(number / shape.rows);
      const int64_t row = number % shape.rows;
      uint64_t* sums = y + offsets.y + row * shape.yRowStride;
      std::fill_n(sums, shape.columns, 0);
      for (int64_t k = 0; k < shape.depth; ++k) {
        const uint64_t factor = a[offsets.a + row * shape.aRowStride + k * shape.aColumnStride];
        const uint64_t* weights = b + offsets.b + k * shape.bRowStride;
        for (int64_t column = 0; column < shape.columns; ++column) {
          sums[column] += factor * weights[column * shape.bColumnStride];
        }
      }
    }
  });
}

}  // namespace rlx::cpu
