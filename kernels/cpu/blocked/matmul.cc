#include "kernels/cpu/blocked/matmul.h"

#include <algorithm>
#include <array>

namespace rlx::cpu {
namespace {

// Beyond this, expanding a panel once costs less than expanding it for each row.
constexpr int64_t kMaxFloatRows = 2;
// The rounded rows of a band stay in the second-level cache while every panel passes by.
constexpr int64_t kBandBytes = int64_t{192} * 1024;
// Rows, or panels, that the kernels take at once.
constexpr int64_t kTile = 4;
constexpr int64_t kColumnUnit = kTile * kPanelColumns;
constexpr int64_t kPartColumns = 256;
// What is expanded at once, 64 KB, is still in cache when it is multiplied.
constexpr int64_t kExpandedDepth = 2 * kMaxCodeBlockDepth;
constexpr int64_t kExpandedElements = kExpandedDepth * kColumnUnit;
// With fewer rows than this, reading the weights takes longer than multiplying them.
constexpr int64_t kMemoryBoundRows = 2;

}  // namespace

BlockedMatMulKernel::BlockedMatMulKernel(const BlockedMatMulShape& shape, Isa isa, int workers)
    : shape_(shape), kernels_(&panelKernels(isa)), multiplyBlock_(blockKernel(isa)) {
  const BlockedLayout& b = shape.b;
  if (shape.roundsInputs && b.hasCodes()) {
    method_ = Method::Rounded;
    const int64_t rowBytes =
        paddedDepth() * int64_t{sizeof(int16_t)} + b.blocks() * int64_t{sizeof(RoundedBlock)};
    bands_ = splitAtMost(shape.rows, kTile, std::max(8 * kTile, kBandBytes / rowBytes));
    scratchBytes_ = bands_.largest() * rowBytes;
  } else if (shape.rows <= kMaxFloatRows) {
    bands_ = {.extent = shape.rows};
    scratchBytes_ = shape.rows * paddedDepth() * int64_t{sizeof(float)};
  } else {
    method_ = Method::Expanded;
    bands_ = splitAtMost(shape.rows, kTileRows, kMaxBlockRows);
    scratchBytes_ = workers * kExpandedElements * int64_t{sizeof(float)};
  }
  const double work = static_cast<double>(std::max(bands_.largest(), kMemoryBoundRows)) *
                      static_cast<double>(b.depth * b.columns);
  // A few rows are one part for each task, so that the streams of weights are long.
  int64_t partColumns = method_ == Method::Expanded ? kColumnUnit : b.columns + kColumnUnit;
  if (method_ == Method::Rounded && shape.rows >= kTile) partColumns = kPartColumns;
  columns_ = splitAtMost(b.columns, kColumnUnit, partColumns);
  const int64_t tasks = std::min(tasksFor(work, workers), columns_.units());
  columns_.parts = std::min(roundUp(columns_.parts, tasks), columns_.units());
  tasks_ = {.extent = columns_.parts, .parts = tasks};
}

void BlockedMatMulKernel::prepare(const Context& context, const float* a,
                                  PanelProduct& product) const {
  const BlockedLayout& b = shape_.b;
  const int64_t padded = paddedDepth();
  product.a = a;
  product.aStride = shape_.aRowStride;
  if (method_ == Method::Rounded) {
    auto* rounded = reinterpret_cast<int16_t*>(context.scratch);
    auto* blocks = reinterpret_cast<RoundedBlock*>(rounded + product.rows * padded);
    constexpr double kRoundingCost = 16;
    const double work = kRoundingCost * static_cast<double>(product.rows * padded);
    const Split tasks{.extent = product.rows, .parts = tasksFor(work, context.workerCount())};
    parallelFor(context, tasks.parts, [&](int64_t task, int) {
      for (int64_t row = tasks[task].begin; row < tasks[task].end; ++row) {
        kernels_->round(b, a + row * shape_.aRowStride, rounded + row * padded,
                        blocks + row * b.blocks());
      }
    });
    product.rounded = rounded;
    product.blocks = blocks;
  } else if (method_ == Method::Floats && b.hasCodes() && padded != b.depth) {
    auto* copy = reinterpret_cast<float*>(context.scratch);
    std::fill_n(copy, product.rows * padded, 0.0F);
    for (int64_t row = 0; row < product.rows; ++row) {
      std::copy_n(a + row * shape_.aRowStride, b.depth, copy + row * padded);
    }
    product.a = copy;
    product.aStride = padded;
  }
}

void BlockedMatMulKernel::multiplyExpanded(const PanelProduct& product, float* scratch) const {
  constexpr int64_t kPanelStride = kExpandedDepth * kPanelColumns;
  const BlockedLayout& b = shape_.b;
  std::array<const float*, kMaxBlockRows> rows;
  for (int64_t row = 0; row < product.rows; ++row) rows[row] = product.a + row * product.aStride;
  Block block{.rows = rows.data(),
              .rowCount = product.rows,
              .b = {.data = scratch, .panelStride = kPanelStride},
              .columns = product.columns,
              .y = product.y,
              .yStride = product.yStride};
  const int64_t step = kExpandedDepth / b.blockDepth * b.blockDepth;
  for (int64_t first = 0; first < b.depth; first += step) {
    const IndexRange depth{first, std::min(first + step, b.depth)};
    for (int64_t panel = 0; panel * kPanelColumns < product.columns; ++panel) {
      kernels_->expand(b, product.panels + panel * b.panelBytes(), depth,
                       scratch + panel * kPanelStride);
    }
    block.segments = &depth.begin;
    block.segmentDepth = depth.size();
    block.setDepthStep(product.epilogue, first == 0, depth.end == b.depth);
    multiplyBlock_(block);
  }
}

void BlockedMatMulKernel::run(const Context& context, const float* a, const std::byte* b, float* y,
                              const Epilogue& epilogue) const {
  if (shape_.rows == 0) return;
  for (int64_t band = 0; band < bands_.parts && !context.mustStop(); ++band) {
    const IndexRange rows = bands_[band];
    PanelProduct whole{.layout = &shape_.b, .rows = rows.size(), .yStride = shape_.yRowStride};
    prepare(context, a + rows.begin * shape_.aRowStride, whole);
    parallelFor(context, tasks_.parts, [&](int64_t task, int worker) {
      for (int64_t part = tasks_[task].begin; part < tasks_[task].end; ++part) {
        if (context.mustStop()) return;
        const IndexRange columns = columns_[part];
        PanelProduct product = whole;
        product.columns = columns.size();
        product.panels = b + columns.begin / kPanelColumns * shape_.b.panelBytes();
        product.y = y + rows.begin * shape_.yRowStride + columns.begin;
        product.epilogue = epilogue.from(rows.begin, columns.begin);
        if (method_ == Method::Expanded) {
          auto* scratch = reinterpret_cast<float*>(context.scratch);
          multiplyExpanded(product, scratch + worker * kExpandedElements);
        } else if (method_ == Method::Rounded) {
          kernels_->multiplyRounded(product);
        } else {
          kernels_->multiplyFloats(product);
        }
        epilogue.finishBlock(rows, columns, worker);
      }
    });
  }
}

}  // namespace rlx::cpu
