#include "kernels/cpu/dense/strided/product.h"

#include <algorithm>
#include <cstdlib>

#include "kernels/cpu/dense/blocking.h"

namespace rlx::cpu {
namespace {

// A band of a stays in the first-level cache while a packed block of b streams by from the second,
// of which it takes half.
constexpr int64_t kMaxDepth = 256;
constexpr int64_t kBlockBytes = int64_t{256} * 1024;
/// Where a is packed too, so many blocks of b are packed at once, and share that work.
constexpr int64_t kSharingBlocks = 4;
constexpr int64_t kPackedRows = 8 * kBandRows;
/// Every instruction set's panels divide it.
constexpr int64_t kColumnUnit = 64;
/// Whole bands, and whole groups of dots.
constexpr int64_t kRowUnit = 12;
/// An operand that spans no more than this gains nothing from being packed.
constexpr int64_t kCachedBytes = int64_t{64} * 1024;
/// With no more rows than this, reading b takes longer than multiplying it.
constexpr int64_t kFewRows = 12;
/// Between two questions whether to stop.
constexpr double kWorkPerCall = 1 << 24;

int64_t packedBytesOfA(int64_t depth, int64_t elementBytes) {
  return roundUp(std::min(depth, kMaxDepth) * kPackedRows * elementBytes, kScratchAlignment);
}

template <typename T>
Product<T> blockOf(Product<T> product, IndexRange rows, IndexRange columns) {
  product.c = product.c.block(rows.begin, columns.begin, rows.size(), columns.size());
  product.a = product.a.rowRange(rows.begin, rows.size());
  product.b = product.b.columnRange(columns.begin, columns.size());
  product.lastDiagonal += rows.begin - columns.begin;
  return product;
}

template <typename T>
bool hasDenseRows(const Matrix<T>& matrix) {
  return matrix.columnStride == 1 || matrix.columns == 1;
}

}  // namespace

int64_t productScratchBytes(int64_t depth, int64_t columns, int64_t elementBytes) {
  const int64_t width = roundUp(std::min(columns, kBlockBytes), kColumnUnit);
  return packedBytesOfA(depth, elementBytes) +
         std::min(kSharingBlocks * kBlockBytes, std::min(depth, kMaxDepth) * width * elementBytes);
}

template <typename T>
ProductMethod<T>::ProductMethod(const Product<T>& like, Isa isa, bool mayPack)
    : kernels_(&tileKernels<T>(isa)) {
  const int64_t rows = like.c.rows;
  const int64_t columns = like.c.columns;
  const int64_t depth = like.depth();
  const int64_t fewer = std::min(rows, columns);
  // A product with few rows or columns takes as long as its operands take to read.
  work_ = static_cast<double>(std::max<int64_t>(fewer, 4) * sizeof(T)) / sizeof(float) *
          static_cast<double>(std::max(rows, columns)) * static_cast<double>(depth + 1);
  if (fewer == 0 || depth == 0) return;

  // A dot product ends in a sum across lanes, which only a long one repays.
  const bool suitsDots =
      (fewer <= 2 && (depth >= 16 || !hasDenseRows(like.b))) || (fewer <= kFewRows && depth >= 64);
  if (suitsDots && hasDenseRows(like.a) && hasDenseRows(like.b.transposed())) {
    kind_ = Kind::Dots;
    isTransposed_ = rows < columns;
    depthStep_ = 4096;
    columnStep_ = fewer;
  } else {
    isTransposed_ = columns == 1 && rows > 1 && like.a.rowStride == 1 && like.c.rowStride == 1;
    planTiles(oriented(like), mayPack);
  }
  isOneCall_ = !packsA_ && !packsB_ && depth <= depthStep_ && work_ <= kWorkPerCall;
}

template <typename T>
void ProductMethod<T>::planTiles(const Product<T>& product, bool mayPack) {
  const int64_t rows = product.c.rows;
  const int64_t depth = product.depth();
  depthStep_ = depth <= kMaxDepth ? depth : splitAtMost(depth, 8, kMaxDepth).largest();
  const auto isCached = [&](int64_t stride) {
    return std::abs(stride) * depthStep_ * int64_t{sizeof(T)} <= kCachedBytes;
  };
  packsB_ =
      !hasDenseRows(product.b) || (mayPack && rows > kFewRows && !isCached(product.b.rowStride));
  packsA_ = mayPack && rows > 1 && !isCached(product.a.columnStride);
  kind_ = rows == 1 && !packsB_ ? Kind::Row : Kind::Tiles;
  if (packsB_) {
    columnStep_ = kBlockBytes / (depthStep_ * int64_t{sizeof(T)}) / kColumnUnit * kColumnUnit;
    if (packsA_) columnStep_ *= kSharingBlocks;
  } else {
    columnStep_ = rows == 1 ? 4096 : 1024;
    // Long rows that are read only once stream best a few at a time.
    const bool isWide = product.c.columns > 2 * kernels_->panelColumns;
    if (rows <= kFewRows && isWide && !isCached(product.b.rowStride)) {
      depthStep_ = rows == 1 ? 8 : 16;
    }
  }
  if (packsA_ || packsB_) {
    const int64_t packedColumns = packsB_ ? std::min(product.c.columns, columnStep_) : 0;
    scratchBytes_ = productScratchBytes(depthStep_, packedColumns, sizeof(T));
  }
}

template <typename T>
Product<T> ProductMethod<T>::oriented(const Product<T>& product) const {
  if (!isTransposed_) return product;
  return {product.c.transposed(), product.b.transposed(), product.a.transposed(), product.update};
}

template <typename T>
void ProductMethod<T>::run(const Context& context, const Product<T>& product) const {
  if (kind_ == Kind::Empty) {
    if (product.update != Update::Assign || product.c.columns == 0) return;
    for (int64_t row = 0; row < product.c.rows; ++row) {
      std::fill_n(product.c.at(row), product.c.columns, 0);
    }
  } else if (context.workers != nullptr && work_ >= 2 * kWorkPerTask) {
    runShared(context, oriented(product));
  } else if (!isOneCall_) {
    runBlocks(context, oriented(product), context.scratch);
  } else {
    isTransposed_ ? runKernel(oriented(product)) : runKernel(product);
  }
}

template <typename T>
void ProductMethod<T>::runShared(const Context& context, const Product<T>& product) const {
  const int workers = context.workerCount();
  // Where reading is all the work, a worker that keeps one share finds it in its own cache.
  const bool onlyReads = std::min(product.c.rows, product.c.columns) <= 2;
  const int64_t wanted = std::min(tasksFor(work_, workers), onlyReads ? workers : kBlockBytes);
  // Columns are split first, since tasks that share columns each pack them.
  Split columns{.extent = product.c.columns, .unit = kColumnUnit};
  columns.parts = std::min(wanted, divideRoundingUp(columns.units(), onlyReads ? 1 : 2));
  Split rows{.extent = product.c.rows, .unit = kRowUnit};
  rows.parts = std::min(divideRoundingUp(wanted, columns.parts),
                        divideRoundingUp(rows.units(), packsB_ ? 4 : 1));
  parallelFor(context, rows.parts * columns.parts, [&](int64_t task, int worker) {
    runBlocks(context, blockOf(product, rows[task % rows.parts], columns[task / rows.parts]),
              context.scratch + worker * scratchBytes_);
  });
}

template <typename T>
void ProductMethod<T>::runBlocks(const Context& context, const Product<T>& product,
                                 std::byte* scratch) const {
  const int64_t panelColumns = kernels_->panelColumns;
  const int64_t height = product.c.rows;
  const int64_t rowStep = packsA_ ? kPackedRows : 64 * kRowUnit;
  const int64_t width = packsA_ && packsB_ ? columnStep_ / kSharingBlocks : columnStep_;
  StopPoll poll(context);
  for (int64_t column = 0; column < product.c.columns; column += columnStep_) {
    const IndexRange columns{column, std::min(column + columnStep_, product.c.columns)};
    const int64_t firstRow = std::clamp<int64_t>(column - product.lastDiagonal, 0, height);
    for (int64_t start = 0; start < product.depth(); start += depthStep_) {
      const int64_t depth = std::min(depthStep_, product.depth() - start);
      Product<T> step = blockOf(product, {0, height}, columns);
      step.a = step.a.columnRange(start, depth);
      step.b = step.b.rowRange(start, depth);
      if (start > 0 && step.update == Update::Assign) step.update = Update::Add;
      if (packsB_) {
        T* panels = reinterpret_cast<T*>(scratch + packedBytesOfA(depthStep_, sizeof(T)));
        copyToPanels(step.b, panelColumns, panels);
        step.b = {panels, depth, columns.size(), panelColumns};
      }
      for (int64_t row = firstRow / kRowUnit * kRowUnit; row < height; row += rowStep) {
        Product<T> part =
            blockOf(step, {row, std::min(row + rowStep, height)}, {0, columns.size()});
        if (poll.mustStopAfter((part.c.rows + part.c.columns) * depth)) return;
        if (packsA_) {
          T* bands = reinterpret_cast<T*>(scratch);
          copyToPanels(part.a.transposed(), kBandRows, bands);
          part.a = {bands, part.a.rows, depth, 1, kBandRows};
        }
        for (int64_t first = 0; first < columns.size(); first += width) {
          Product<T> block =
              blockOf(part, {0, part.c.rows}, {first, std::min(first + width, columns.size())});
          if (packsB_) block.b.data = part.b.data + first * depth;
          runKernel(block);
        }
      }
    }
  }
}

template <typename T>
void ProductMethod<T>::runKernel(const Product<T>& product) const {
  if (kind_ == Kind::Dots) return kernels_->dots(product, isBackwards_);
  if (kind_ == Kind::Row) return kernels_->row(product);
  kernels_->tiles(product, kBandRows * (packsA_ ? product.depth() : product.a.rowStride),
                  kernels_->panelColumns * (packsB_ ? product.depth() : 1));
}

template class ProductMethod<float>;
template class ProductMethod<double>;

}  // namespace rlx::cpu
