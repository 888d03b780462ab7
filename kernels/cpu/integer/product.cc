#include "kernels/cpu/integer/product.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cpu/dense/window_runs.h"
#include "kernels/cpu/integer/depthwise.h"
#include "kernels/cpu/integer/dynamic.h"

namespace rlx::cpu::integer {
namespace {

// A tile takes a few bytes of each operand a cycle, which the second-level cache supplies. So the
// depth is never split, and a block of rows need only fit there and repay fetching the weights.
constexpr int64_t kBlockRows = 102;
constexpr int64_t kBlockBytes = int64_t{256} * 1024;
/// Sums are finished this many rows at a time, a multiple of every tile's.
constexpr int64_t kFinishRows = 24;
/// Fewer don't repay widening the weights.
constexpr int64_t kFewestWideRows = 16;
constexpr int64_t kDepthwisePixels = 64;
/// A task here is cheap to start, and small ones let a worker take over from a slower one.
constexpr int64_t kFinerTasks = 2;
constexpr int64_t kCacheLine = 64;

int64_t aligned(int64_t bytes) {
  return roundUp(bytes, kScratchAlignment);
}

/// The lines of y and of the residual lie too far apart for the hardware to foresee them.
void prefetchResults(const Finisher& finisher, IndexRange pixels) {
  const Output& output = *finisher.output;
  if (!output.result) return;
  const auto* residual = reinterpret_cast<const std::byte*>(output.epilogue.residual);
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    __builtin_prefetch(output.y + pixel * output.yStride + finisher.columns.begin, 1);
    if (residual == nullptr || !output.residual) continue;
    __builtin_prefetch(residual + pixel * output.epilogue.residualStride + finisher.columns.begin);
  }
}

}  // namespace

struct ProductKernel::Workspace {
  int32_t* sums;
  uint8_t* rows;
  Risks* risks;
  Band& band;
  int32_t* rowSums;
  int16_t* wideRows;
  int16_t* widePanel;
};

struct ProductKernel::Job {
  const Context& context;
  const std::byte* weights;
  const Output& output;
  Images images;
  Finisher::Input input;
};

ProductKernel::ProductKernel(const Window& window, const FilterShape& filter, bool quantizesInput,
                             Isa isa, int workers, bool offersWinograd)
    : window_(window),
      filter_(filter),
      layout_(filter),
      tile_(tileKernelFor(isa)),
      workers_(workers),
      inputCount_(window.batch * filter.inputs()) {
  for (const WindowAxis& axis : window.axes) inputCount_ *= axis.input;
  const int64_t pixels = window.outputPixels();
  if (pixels == 0) return;
  if (quantizesInput) quantizedBytes_ = aligned(inputCount_);
  if (pixels >= kFewestWideRows) wide_ = wideKernelsFor(isa);
  if (offersWinograd && wide_ != nullptr && gainsFromWinograd(window, filter)) {
    workerBytes_ = winograd_.emplace(window, filter, isa, workers).workerBytes();
    tasks_.parts = 1;
    return;
  }

  const double work = static_cast<double>(pixels * filter.outputs()) *
                      static_cast<double>(layout_.depth) * (layout_.isDepthwise ? 4 : 0.5);
  int64_t wanted = tasksFor(work, workers);
  if (wanted > workers) wanted *= kFinerTasks;
  int64_t parts = 0;
  if (layout_.isDepthwise) {
    rows_ = splitAtMost(pixels, 1, kDepthwisePixels);
    parts = rows_.parts =
        std::min(pixels, roundUp(rows_.parts, std::min<int64_t>(workers, wanted)));
  } else {
    const int64_t fitting =
        std::clamp<int64_t>(kBlockBytes / layout_.depth, tile_.rows, kBlockRows);
    rows_ = splitAtMost(pixels, tile_.rows, fitting);
    columns_ = {filter.groupOutputs, kTileColumns};
    // Rows that lie a large power of two apart would crowd into a few sets of the cache.
    constexpr int64_t kCrowdedDepth = 1024;
    mayReadInPlace_ =
        isPointwise(window) && filter.groups == 1 && layout_.depth % kCrowdedDepth != 0;
    const int64_t bands = filter.groups * rows_.parts;
    columns_.parts = std::min(columns_.units(), divideRoundingUp(wanted, bands));
    parts = bands * columns_.parts;
  }
  tasks_ = {parts, 1, std::min(parts, wanted)};
  planScratch();
}

void ProductKernel::planScratch() {
  const int64_t rows = rows_.largest();
  const int64_t sumRows = layout_.isDepthwise ? rows : std::max(rows, kFinishRows);
  rowsOffset_ = sumRows * kTileColumns * int64_t{sizeof(int32_t)};
  if (layout_.isDepthwise) {
    const int64_t tapBytes = rows * roundUp(filter_.taps, 2) * int64_t{sizeof(uint8_t*)};
    workerBytes_ = rowsOffset_ + aligned(tapBytes + filter_.groups);
    return;
  }
  // An odd number of cache lines spreads a tile's rows over the sets of the cache.
  rowStride_ = (roundUp(layout_.depth, kRowAlignment) + kRowAlignment) | kCacheLine;
  risksOffset_ = rowsOffset_ + rows * rowStride_;
  const int64_t riskWords = divideRoundingUp(rows, tile_.rows) * layout_.riskWords;
  bandOffset_ = risksOffset_ + riskWords * int64_t{sizeof(Risks)};
  rowSumsOffset_ = bandOffset_ + int64_t{sizeof(Band)};
  wideRowsOffset_ = widePanelOffset_ = workerBytes_ =
      aligned(rowSumsOffset_ + rows * int64_t{sizeof(int32_t)});
  if (wide_ == nullptr) return;
  constexpr int64_t kHalfLine = kCacheLine / 2 / sizeof(int16_t);
  wideStride_ = roundUp(layout_.depth, kHalfLine) | kHalfLine;
  widePanelOffset_ += aligned(rows * wideStride_ * int64_t{sizeof(int16_t)});
  workerBytes_ = widePanelOffset_ + layout_.steps * kWideStepElements * int64_t{sizeof(int16_t)};
}

void ProductKernel::run(const Context& context, const Factors& factors,
                        const Output& output) const {
  if (tasks_.parts == 0) return;
  const auto* x = static_cast<const uint8_t*>(factors.x);
  Quantization quantization;
  if (factors.quantization) {
    quantization = *factors.quantization;
  } else {
    auto* quantized = reinterpret_cast<uint8_t*>(context.scratch + workers_ * workerBytes_);
    quantization =
        quantizeDynamically(context, static_cast<const float*>(factors.x), inputCount_, quantized);
    x = quantized;
  }
  const Job job{
      context,
      factors.weights,
      output,
      {x, inputCount_, static_cast<uint8_t>(quantization.zero), quantization.lowest() < 0},
      {quantization.zero - quantization.lowest(), factors.appliesScale ? quantization.scale : 1,
       reinterpret_cast<const int32_t*>(factors.weights + layout_.sumsOffset),
       layout_.isDepthwise ? nullptr : factors.weightZeros}};
  if (winograd_) {
    return winograd_->run(context, job.images, job.input.scale, factors.winogradWeights, output);
  }
  for (int worker = 0; worker < workers_ && !layout_.isDepthwise; ++worker) {
    workspaceOf(context, worker).band = {-1, false};
  }
  parallelFor(context, tasks_.parts, [&](int64_t task, int worker) {
    const IndexRange parts = tasks_[task];
    for (int64_t part = parts.begin; part < parts.end && !context.mustStop(); ++part) {
      layout_.isDepthwise ? runDepthwise(job, rows_[part], worker) : runPanels(job, part, worker);
    }
  });
}

ProductKernel::Workspace ProductKernel::workspaceOf(const Context& context, int worker) const {
  std::byte* scratch = context.scratch + worker * workerBytes_;
  return {reinterpret_cast<int32_t*>(scratch),
          reinterpret_cast<uint8_t*>(scratch + rowsOffset_),
          reinterpret_cast<Risks*>(scratch + risksOffset_),
          *reinterpret_cast<Band*>(scratch + bandOffset_),
          reinterpret_cast<int32_t*>(scratch + rowSumsOffset_),
          reinterpret_cast<int16_t*>(scratch + wideRowsOffset_),
          reinterpret_cast<int16_t*>(scratch + widePanelOffset_)};
}

/// Judges a band by two of its tiles, and the first columns.
bool ProductKernel::prefersWide(const Workspace& space, Tile tile, int64_t rows) const {
  if (wide_ == nullptr || rows < kFewestWideRows) return false;
  if (tile_.lossBesideWide == nullptr) return true;
  tile.rowCount = tile_.rows;
  tile.rowRisks = space.risks;
  const uint8_t* first = tile.rows;
  int64_t loss = 0;
  for (const int64_t row : {rows / 4, rows * 5 / 8}) {
    tile.rows = first + row * tile.rowStride;
    tile_.findRisks(tile, space.risks);
    loss += tile_.lossBesideWide(tile);
  }
  return loss > 0;
}

void ProductKernel::runPanels(const Job& job, int64_t part, int worker) const {
  const int64_t band = part / columns_.parts;
  const int64_t group = band % filter_.groups;
  const IndexRange pixels = rows_[band / filter_.groups];
  const IndexRange columns = columns_[part % columns_.parts];
  const Workspace space = workspaceOf(job.context, worker);
  const int64_t panelBytes = layout_.steps * kStepBytes;
  // What follows a row meets only weights of 0, but it must be there to be read.
  const bool isInPlace = mayReadInPlace_ && !job.images.isSigned &&
                         job.input.weightZeros == nullptr &&
                         pixels.end * layout_.depth + kRowAlignment <= job.images.bytes;
  Tile tile{.rows = isInPlace ? job.images.data + pixels.begin * layout_.depth : space.rows,
            .rowStride = isInPlace ? layout_.depth : rowStride_,
            .steps = layout_.steps,
            .riskWords = layout_.riskWords};
  Finisher finisher;
  for (int64_t start = columns.begin; start < columns.end; start += kTileColumns) {
    const int64_t width = std::min<int64_t>(kTileColumns, columns.end - start);
    const int64_t output = group * filter_.groupOutputs + start;
    const int64_t panel = group * layout_.groupPanels + start / kPanelColumns;
    prepareFinisher(job.context.isa, job.output, job.input, {output, output + width}, finisher);
    tile.panels = reinterpret_cast<const int8_t*>(job.weights) + panel * panelBytes;
    tile.panelCount = static_cast<int>(divideRoundingUp(width, kPanelColumns));
    tile.panelRisks = reinterpret_cast<const Risks*>(job.weights + layout_.risksOffset) +
                      panel * layout_.riskWords;
    const bool isNewBand = std::exchange(space.band.number, band) != band;
    if (isNewBand) {
      int32_t* rowSums = job.input.weightZeros != nullptr ? space.rowSums : nullptr;
      if (!isInPlace) {
        gatherRows(job.context.isa, window_, filter_, job.images, group, pixels,
                   {space.rows, rowStride_, rowSums});
      }
      space.band.isWide = prefersWide(space, tile, pixels.size());
    }
    if (isNewBand && space.band.isWide) {
      wide_->widenRows(tile.rows, tile.rowStride, pixels.size(), layout_.depth, space.wideRows,
                       wideStride_);
    }
    if (space.band.isWide) {
      multiplyWide(space, tile, pixels, finisher);
    } else {
      multiplyBytes(space, tile, pixels, isNewBand && tile_.findRisks != nullptr, finisher);
    }
    job.output.epilogue.finishBlock(pixels, finisher.columns, worker);
  }
}

void ProductKernel::multiplyBytes(const Workspace& space, Tile tile, IndexRange pixels,
                                  bool findsRisks, const Finisher& finisher) const {
  const int64_t tiles = divideRoundingUp(pixels.size(), tile_.rows);
  const int64_t nextBytes = kTilePanels * layout_.steps * kStepBytes;
  const int64_t prefetchedBytes = nextBytes / tiles;
  tile.upcomingRate = divideRoundingUp(int64_t{2} * kStepBytes, tiles);
  const uint8_t* first = tile.rows;
  int64_t finished = 0;
  for (int64_t index = 0; index < tiles; ++index) {
    const int64_t row = index * tile_.rows;
    Risks* risks = space.risks + index * layout_.riskWords;
    tile.rows = first + row * tile.rowStride;
    tile.rowCount = static_cast<int>(std::min<int64_t>(tile_.rows, pixels.size() - row));
    tile.rowRisks = risks;
    // Between them, the tiles fetch the next panels.
    tile.upcoming = tile.panels + nextBytes + index * prefetchedBytes;
    const int64_t done = row + tile.rowCount;
    prefetchResults(finisher, {pixels.begin + row, pixels.begin + done});
    if (findsRisks) tile_.findRisks(tile, risks);
    tile_.multiply(tile, space.sums + (row - finished) * kTileColumns);
    if (done - finished < kFinishRows && done < pixels.size()) continue;
    finisher.finish(finisher, space.sums, space.rowSums + finished,
                    {pixels.begin + finished, pixels.begin + done});
    finished = done;
  }
}

void ProductKernel::multiplyWide(const Workspace& space, const Tile& tile, IndexRange pixels,
                                 const Finisher& finisher) const {
  WideBlock block{.rows = space.wideRows,
                  .rowStride = wideStride_,
                  .rowCount = pixels.size(),
                  .steps = divideRoundingUp(layout_.depth, kStepDepth),
                  .panel = space.widePanel,
                  .sums = space.sums,
                  .sumStride = kTileColumns,
                  .upcomingRate = kStepBytes};
  const int8_t* panel = tile.panels;
  for (int index = 0; index < tile.panelCount; ++index, block.sums += kPanelColumns) {
    wide_->widenPanel(panel, block.steps, space.widePanel);
    block.upcoming = panel += layout_.steps * kStepBytes;
    wide_->multiply(block);
  }
  finisher.finish(finisher, space.sums, space.rowSums, pixels);
}

void ProductKernel::runDepthwise(const Job& job, IndexRange pixels, int worker) const {
  const int64_t channels = filter_.groups;
  const int64_t tapCount = roundUp(filter_.taps, 2);
  std::byte* scratch = job.context.scratch + worker * workerBytes_;
  auto* sums = reinterpret_cast<int32_t*>(scratch);
  auto** taps = reinterpret_cast<const uint8_t**>(scratch + rowsOffset_);
  auto* padding = reinterpret_cast<uint8_t*>(taps + pixels.size() * tapCount);
  std::memset(padding, job.images.zero, channels);
  const int64_t pixelStep = window_.axes[2].stride * channels;
  forEachRun(window_, pixels, [&](const Pixel& pixel, IndexRange run) {
    const uint8_t** first = taps + run.begin * tapCount;
    std::fill_n(first, tapCount, padding);
    window_.forEachTap(pixel, [&](int64_t tap, int64_t input) {
      first[tap] = job.images.data + input * channels;
    });
    const uint8_t** end = first + run.size() * tapCount;
    for (int64_t tap = 0; tap < tapCount; ++tap) {
      const uint8_t* source = first[tap];
      const int64_t step = source == padding ? 0 : pixelStep;
      for (const uint8_t** next = first + tapCount; next < end; next += tapCount) {
        next[tap] = source += step;
      }
    }
  });

  DepthwiseTile tile{.taps = taps,
                     .tapPairs = tapCount / 2,
                     .pixels = pixels.size(),
                     .isSigned = job.images.isSigned,
                     .weights = reinterpret_cast<const int16_t*>(job.weights),
                     .paddedChannels = roundUp(channels, kPanelColumns)};
  Finisher finisher;
  for (int64_t start = 0; start < channels; start += kTileColumns) {
    tile.channels = {start, std::min(channels, start + kTileColumns)};
    prepareFinisher(job.context.isa, job.output, job.input, tile.channels, finisher);
    multiplyDepthwise(job.context.isa, tile, sums);
    finisher.finish(finisher, sums, nullptr, pixels);
    job.output.epilogue.finishBlock(pixels, tile.channels, worker);
  }
}

}  // namespace rlx::cpu::integer
