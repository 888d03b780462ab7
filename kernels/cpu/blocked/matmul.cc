#include "kernels/cpu/blocked/matmul.h"

#include <algorithm>
#include <array>

namespace rlx::cpu {
namespace {

// The rows of a band stay in the second-level cache while every panel passes by.
constexpr int64_t kBandBytes = int64_t{256} * 1024;
constexpr int64_t kFewestBandRows = int64_t{8} * kMaxPanelRows;
constexpr int64_t kColumnUnit = kMaxStreams * kPanelColumns;
constexpr int64_t kPartColumns = 3 * kColumnUnit;
// An expanded panel, 24 KB, is still in the first-level cache when it is multiplied.
constexpr int64_t kExpandedDepth = 3 * kMaxCodeBlockDepth;
constexpr int64_t kPanelStride = kExpandedDepth * kPanelColumns;
// With fewer rows than this, reading the weights takes longer than multiplying them.
constexpr int64_t kMemoryBoundRows = 2;
// Decoding takes so many instructions for each line that the processor has few loads in flight.
constexpr int64_t kPrefetchBytes = 2048;

/// Moves the bias and the residual to where a tile of Float16 starts from.
void startFromAddends(ResultPart& result, float* bias, float (*sums)[kPanelColumns]) {
  Epilogue& epilogue = result.epilogue;
  if (epilogue.bias != nullptr) std::copy_n(epilogue.bias, result.columns, bias);
  for (int64_t row = 0; row < result.rows; ++row) {
    // Unlike 0, adding -0 changes no number.
    std::fill_n(sums[row], kPanelColumns, -0.0F);
    if (epilogue.residual != nullptr) {
      std::copy_n(epilogue.from(row, 0).residual, result.columns, sums[row]);
    }
  }
  epilogue.bias = epilogue.residual = nullptr;
}

}  // namespace

/// Some columns of a band of rows.
struct BlockedMatMulKernel::Part {
  RowTiles tiles;
  const float* a = nullptr;
  int64_t aStride = 0;
  const int16_t* rounded = nullptr;
  const RoundedBlock* blocks = nullptr;
  const std::byte* panels = nullptr;
  ResultPart result;

  ResultPart resultAt(IndexRange rows, int64_t column, int64_t mostColumns) const {
    return {.rows = rows.size(),
            .columns = std::min(mostColumns, result.columns - column),
            .y = result.y + rows.begin * result.yStride + column,
            .yStride = result.yStride,
            .epilogue = result.epilogue.from(rows.begin, column)};
  }
};

BlockedMatMulKernel::BlockedMatMulKernel(const BlockedMatMulShape& shape, Isa isa, int workers)
    : shape_(shape),
      kernels_(&panelKernels(isa)),
      rounded_(shape.roundsInputs && shape.b.hasCodes() ? &roundedKernels(isa) : nullptr),
      tiles_((rounded_ != nullptr ? rounded_->tilesFor : kernels_->tilesFor)(shape.b.format)),
      multiplyBlock_(blockKernel(isa)),
      blocks_(shape.b.blocks()),
      paddedDepth_(blocks_ * shape.b.blockDepth),
      depthStep_(splitAtMost(paddedDepth_, shape.b.blockDepth, kExpandedDepth).largest()) {
  const BlockedLayout& b = shape.b;
  int64_t rowBytes = b.hasCodes() ? paddedDepth_ * int64_t{sizeof(float)} : 0;
  if (rounded_ != nullptr) {
    rowBytes = paddedDepth_ * int64_t{sizeof(int16_t)} + blocks_ * int64_t{sizeof(RoundedBlock)};
  }
  if (tiles_ != nullptr && shape.rows <= tiles_->mostRows * tiles_->mostTiles) {
    bands_ = {.extent = shape.rows};
  } else if (rounded_ != nullptr) {
    method_ = Method::Widened;
    tiles_ = &rounded_->widenedTiles;
    bands_ =
        splitAtMost(shape.rows, tiles_->mostRows, std::max(kFewestBandRows, kBandBytes / rowBytes));
    workerBytes_ = widenedPanelBytes(b);
  } else {
    method_ = Method::Expanded;
    const int64_t bandRows = kBandBytes / (depthStep_ * int64_t{sizeof(float)});
    bands_ = splitAtMost(shape.rows, kTileRows, std::min(bandRows, kMaxBlockRows));
    // As many as a float32 tile spans.
    expandedColumns_ = isa == Isa::Avx512 ? kColumnUnit : kPanelColumns;
    workerBytes_ = expandedColumns_ * kExpandedDepth * int64_t{sizeof(float)};
    rowBytes = 0;
  }
  leftOffset_ = workers * workerBytes_;
  scratchBytes_ = leftOffset_ + bands_.largest() * rowBytes;

  const double work = static_cast<double>(std::max(bands_.largest(), kMemoryBoundRows)) *
                      static_cast<double>(b.depth * b.columns);
  // A few rows are one part for each task, so that the streams of weights are long.
  const int64_t partColumns = method_ == Method::Direct ? b.columns + kColumnUnit : kPartColumns;
  columns_ = splitAtMost(b.columns, kColumnUnit, partColumns);
  const int64_t tasks = std::min(tasksFor(work, workers), columns_.units());
  columns_.parts = std::min(roundUp(columns_.parts, tasks), columns_.units());
  tasks_ = {.extent = columns_.parts, .parts = tasks};
}

void BlockedMatMulKernel::prepare(const Context& context, const float* a, Part& part) const {
  const BlockedLayout& b = shape_.b;
  const int64_t rows = part.result.rows;
  part.a = a;
  part.aStride = shape_.aRowStride;
  if (method_ == Method::Expanded) return;
  part.tiles = RowTiles(rows, tiles_->mostRows);
  std::byte* scratch = context.scratch + leftOffset_;
  if (rounded_ != nullptr) {
    auto* rounded = reinterpret_cast<int16_t*>(scratch);
    auto* blocks = reinterpret_cast<RoundedBlock*>(rounded + rows * paddedDepth_);
    constexpr double kRoundingCost = 16;
    const double work = kRoundingCost * static_cast<double>(rows * paddedDepth_);
    const Split tasks{.extent = part.tiles.count(), .parts = tasksFor(work, context.workerCount())};
    parallelFor(context, tasks.parts, [&](int64_t task, int) {
      const IndexRange numbers = tasks[task];
      for (int64_t number = numbers.begin; number < numbers.end; ++number) {
        const IndexRange tile = part.tiles[number];
        for (int64_t row = 0; row < tile.size(); ++row) {
          rounded_->round(b, a + (tile.begin + row) * shape_.aRowStride, tile.size(),
                          rounded + tile.begin * paddedDepth_ + row * kRunDepth,
                          blocks + tile.begin * blocks_ + row);
        }
      }
    });
    part.rounded = rounded;
    part.blocks = blocks;
  } else if (b.hasCodes() && paddedDepth_ != b.depth) {
    auto* copy = reinterpret_cast<float*>(scratch);
    std::fill_n(copy, rows * paddedDepth_, 0.0F);
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(a + row * shape_.aRowStride, b.depth, copy + row * paddedDepth_);
    }
    part.a = copy;
    part.aStride = paddedDepth_;
  }
}

void BlockedMatMulKernel::multiplyTile(const Part& part, IndexRange rows, int64_t panel,
                                       int64_t spacing, PanelTile& tile) const {
  for (int64_t stream = 0; stream < tile.streams; ++stream) {
    ResultPart& result = tile.results[stream];
    result = part.resultAt(rows, (panel + stream * spacing) * kPanelColumns, kPanelColumns);
    if (!shape_.b.hasCodes()) startFromAddends(result, tile.bias[stream], tile.sums[stream]);
    // Strided rows hide their lines from the hardware.
    const Epilogue& epilogue = result.epilogue;
    for (int64_t row = 0; row < result.rows; ++row) {
      __builtin_prefetch(result.y + row * result.yStride);
      if (epilogue.residual != nullptr) __builtin_prefetch(epilogue.from(row, 0).residual);
    }
  }
  if (rounded_ != nullptr) {
    tile.rounded = part.rounded + rows.begin * paddedDepth_;
    tile.blocks = part.blocks + rows.begin * blocks_;
  } else {
    tile.a = part.a + rows.begin * part.aStride;
  }
  tiles_->byRows[rows.size() - 1](tile);
  for (int64_t stream = 0; stream < tile.streams; ++stream) {
    kernels_->store(tile.sums[stream][0], tile.results[stream]);
  }
}

void BlockedMatMulKernel::multiplyInTiles(const Part& part, std::byte* scratch) const {
  const BlockedLayout& b = shape_.b;
  const int64_t panelBytes = b.panelBytes();
  const int64_t panels = divideRoundingUp(part.result.columns, kPanelColumns);
  const int64_t tiles = part.tiles.count();
  const bool widens = method_ == Method::Widened;
  const int64_t length = widens ? panels : divideRoundingUp(panels, kMaxStreams);
  // Prefetching must stay ahead of the first tile, which reads a panel at once.
  const int64_t lead = kPrefetchBytes + panelBytes - (widens ? 0 : panelBytes / tiles);
  PanelTile tile{
      .layout = &b,
      .prefetchStep = divideRoundingUp(b.hasCodes() ? b.blockBytes() : b.bytesOfRows(1), tiles),
      .aStride = part.aStride,
      .depthStep = depthStep_};
  for (int64_t panel = 0; panel < length; ++panel) {
    // The streams only get fewer, so the sums of those that have ended are never read again.
    tile.streams = divideRoundingUp(panels - panel, length);
    for (int64_t stream = 0; stream < kMaxStreams; ++stream) {
      tile.panels[stream] =
          part.panels + std::min(panel + stream * length, panels - 1) * panelBytes;
      tile.upcoming[stream] = reinterpret_cast<uintptr_t>(tile.panels[stream]) + lead;
    }
    if (widens) {
      rounded_->widen(b, tile.panels[0], scratch);
      tile.panels[0] = scratch;
    }
    for (int64_t number = 0; number < tiles; ++number) {
      multiplyTile(part, part.tiles[number], panel, length, tile);
    }
  }
}

void BlockedMatMulKernel::multiplyExpanded(const Part& part, float* scratch) const {
  const BlockedLayout& b = shape_.b;
  const int64_t panelBytes = b.panelBytes();
  const auto bytesBefore = [&](int64_t row) {
    return b.hasCodes() ? row / b.blockDepth * b.blockBytes() : b.bytesOfRows(row);
  };
  const int64_t rowCount = part.result.rows;
  std::array<const float*, kMaxBlockRows> rows;
  for (int64_t row = 0; row < rowCount; ++row) rows[row] = part.a + row * part.aStride;
  for (int64_t first = 0; first < b.depth; first += depthStep_) {
    const IndexRange depth{first, std::min(first + depthStep_, b.depth)};
    for (int64_t column = 0; column < part.result.columns; column += expandedColumns_) {
      const ResultPart result = part.resultAt({0, rowCount}, column, expandedColumns_);
      const std::byte* source = part.panels + column / kPanelColumns * panelBytes;
      for (int64_t panel = 0; panel * kPanelColumns < result.columns; ++panel) {
        kernels_->expand(b, source, depth, scratch + panel * kPanelStride);
        source += panelBytes;
      }
      const bool isLast = column + result.columns == part.result.columns;
      const std::byte* next = source + bytesBefore(first);
      if (isLast) next = depth.end == b.depth ? source : part.panels + bytesBefore(depth.end);
      Block block{.rows = rows.data(),
                  .rowCount = rowCount,
                  .segments = &depth.begin,
                  .segmentDepth = depth.size(),
                  .b = {.data = scratch, .panelStride = kPanelStride},
                  .columns = result.columns,
                  .upcoming = reinterpret_cast<const float*>(next),
                  .y = result.y,
                  .yStride = result.yStride};
      block.setDepthStep(result.epilogue, first == 0, depth.end == b.depth);
      multiplyBlock_(block);
    }
  }
}

void BlockedMatMulKernel::run(const Context& context, const float* a, const std::byte* b, float* y,
                              const Epilogue& epilogue) const {
  if (shape_.rows == 0) return;
  for (int64_t band = 0; band < bands_.parts && !context.mustStop(); ++band) {
    const IndexRange rows = bands_[band];
    Part whole{.result = {.rows = rows.size(), .yStride = shape_.yRowStride}};
    prepare(context, a + rows.begin * shape_.aRowStride, whole);
    parallelFor(context, tasks_.parts, [&](int64_t task, int worker) {
      std::byte* scratch = context.scratch + worker * workerBytes_;
      for (int64_t number = tasks_[task].begin; number < tasks_[task].end; ++number) {
        if (context.mustStop()) return;
        const IndexRange columns = columns_[number];
        Part part = whole;
        part.panels = b + columns.begin / kPanelColumns * shape_.b.panelBytes();
        part.result.columns = columns.size();
        part.result.y = y + rows.begin * shape_.yRowStride + columns.begin;
        part.result.epilogue = epilogue.from(rows.begin, columns.begin);
        if (method_ == Method::Expanded) {
          multiplyExpanded(part, reinterpret_cast<float*>(scratch));
        } else {
          multiplyInTiles(part, scratch);
        }
        epilogue.finishBlock(rows, columns, worker);
      }
    });
  }
}

}  // namespace rlx::cpu
