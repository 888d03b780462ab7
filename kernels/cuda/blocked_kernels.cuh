// The kernels behind blocked.h, written so that tests run this very source on the host.
//
// A kernel is a struct. Every thread of a block calls its `work`, and if it has a type `Shared`,
// then waits for the others and calls its `finish`. The functions at the end hand the right one to
// `start(blocks, kernel)`, which launches it with kBlockedThreads threads to a block.
#pragma once

#include <type_traits>

#include "kernels/cuda/blocked_tiles.cuh"

namespace rlx::cuda {

inline constexpr int kBlockedThreads = 256;

template <typename Kernel>
concept SharesMemory = requires { typename Kernel::Shared; };

/// A block takes one panel and kRows rows of a; a kRows of 1 is only for a lone row. Its threads
/// divide the depth into slices, whose sums meet in shared memory in a fixed order. A thread has 32
/// to 128 bytes of weights in flight, so two blocks on each multiprocessor cover the 15 KB that an
/// H100's latency times bandwidth asks for.
template <typename Tile, typename T, int kRows>
struct MultiplyPanel {
  static constexpr int kSlices = kBlockedThreads / kTilesAcross;
  using Sums = Packet<float, kTileColumns>;
  struct Shared {
    Sums slices[kRows][kSlices][kTilesAcross];
    float addends[kRows * kPanelWidth];
  };

  Panels panels;
  BlockedProduct product;
  Index bands;          ///< Of kRows rows. Those of a panel are neighbours, and share it in cache.
  bool hasAlignedRows;  ///< Whether every row of a starts at a multiple of kBlockedAlignment.

  __device__ void work(Index block, int thread, Shared& shared) const {
    // Loaded first, so that the wait for it overlaps the wait for the weights.
    const Result result = resultOf(block, thread);
    const Addends addends = result.exists ? addendsOf(result) : Addends{};

    TilePlace place{block, thread / kTilesAcross, thread % kTilesAcross};
    const Index firstRow = takeFirstRow(place.panel);
    const T* a = static_cast<const T*>(product.a) + firstRow * product.aStride;
    const int rows = static_cast<int>(minimum<Index>(product.rows - firstRow, kRows));
    Sums sums[kRows] = {};
#pragma unroll 1
    for (; place.step < panels.steps; place.step += kSlices) {
      const Tile tile(panels, place);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (row > 0 && row >= rows) break;
        accumulate(inputsOf(a + row * product.aStride, place.step), tile, sums[row]);
      }
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      shared.slices[row][thread / kTilesAcross][place.across] = sums[row];
    }
    if (result.exists) shared.addends[thread] = widen(addends.bias) + widen(addends.residual);
  }

  __device__ void finish(Index block, int thread, const Shared& shared) const {
    const Result result = resultOf(block, thread);
    if (!result.exists) return;
    const int lane = thread % kPanelWidth;
    float sum = 0;
#pragma unroll
    for (const auto& slice : shared.slices[thread / kPanelWidth]) {
      sum += slice[lane / kTileColumns].at[lane % kTileColumns];
    }
    sum += shared.addends[thread];
    sum = minimum(maximum(sum, product.epilogue.lowest), product.epilogue.highest);
    static_cast<T*>(product.y)[result.row * product.yStride + result.column] = convert<T>(sum);
  }

 private:
  using Inputs = Packet<float, kStepDepth>;
  /// The element of y that a thread finishes.
  struct Result {
    Index row;
    Index column;
    bool exists;
  };
  struct Addends {
    T bias;
    T residual;
  };

  /// Turns the number of a block into that of its panel.
  __device__ Index takeFirstRow(Index& block) const {
    return kRows == 1 ? 0 : takeRemainder(block, bands) * kRows;
  }

  __device__ Result resultOf(Index block, int thread) const {
    if (thread >= kRows * kPanelWidth) return {};
    Index panel = block;
    const Index row = takeFirstRow(panel) + thread / kPanelWidth;
    const Index column = panel * kPanelWidth + thread % kPanelWidth;
    return {row, column, row < product.rows && column < panels.columns};
  }

  __device__ Addends addendsOf(const Result& result) const {
    const auto* bias = static_cast<const T*>(product.epilogue.bias);
    const auto* residual = static_cast<const T*>(product.epilogue.residual);
    const Index offset = result.row * product.epilogue.residualStride + result.column;
    return {bias != nullptr ? bias[result.column] : T{},
            residual != nullptr ? residual[offset] : T{}};
  }

  /// Zeros beyond the depth.
  __device__ Inputs inputsOf(const T* row, int step) const {
    const int first = step * kStepDepth;
    Inputs inputs;
    if (hasAlignedRows && first + kStepDepth <= panels.depth) {
      const auto stored = loadPacket<T, kStepDepth>(row + first);
#pragma unroll
      for (int k = 0; k < kStepDepth; ++k) inputs.at[k] = widen(stored.at[k]);
    } else {
#pragma unroll
      for (int k = 0; k < kStepDepth; ++k) {
        inputs.at[k] = widen(first + k < panels.depth ? row[first + k] : T{});
      }
    }
    return inputs;
  }

  __device__ static void accumulate(const Inputs& inputs, const Tile& tile, Sums& sums) {
#pragma unroll
    for (int column = 0; column < kTileColumns; ++column) {
      float sum = 0;
#pragma unroll
      for (int k = 0; k < kStepDepth; ++k) sum = fmaf(inputs.at[k], tile.unscaled(k, column), sum);
      sums.at[column] = fmaf(sum, tile.scale(column), sums.at[column]);
    }
  }
};

/// A thread to each tile.
template <typename Tile, typename T>
struct ExpandTiles {
  Panels panels;
  T* target;

  __device__ void work(Index block, int thread) const {
    Index panel = (block * kBlockedThreads + thread) / kTilesAcross;
    const auto step = static_cast<int>(takeRemainder(panel, panels.steps));
    const TilePlace place{panel, step, thread % kTilesAcross};
    if (place.firstColumn() >= panels.columns) return;
    const Tile tile(panels, place);
#pragma unroll
    for (int column = 0; column < kTileColumns; ++column) {
      Packet<T, kStepDepth> weights;
#pragma unroll
      for (int k = 0; k < kStepDepth; ++k) {
        weights.at[k] = convert<T>(tile.unscaled(k, column) * tile.scale(column));
      }
      storePacket(weights,
                  target + ((place.firstColumn() + column) * panels.steps + step) * kStepDepth);
    }
  }
};

/// A thread to each step of each index.
template <typename Tile>
struct GatherTiles {
  Panels panels;
  const int64_t* indices;
  Index count;
  float* y;
  Reporter reporter;

  __device__ void work(Index block, int thread) const {
    Index position = block * kBlockedThreads + thread;
    const auto step = static_cast<int>(takeRemainder(position, panels.steps));
    if (position >= count) return;
    const Index index = resolveIndex(reporter, indices[position], panels.columns);
    if (index < 0) return;
    const auto lane = static_cast<int>(index % kPanelWidth);
    const Tile tile(panels, {index / kPanelWidth, step, lane / kTileColumns});
    const int first = step * kStepDepth;
    float* target = y + position * panels.depth + first;
    // A tile stays in registers only while its indices are constants.
#pragma unroll
    for (int column = 0; column < kTileColumns; ++column) {
#pragma unroll
      for (int k = 0; k < kStepDepth; ++k) {
        if (column != lane % kTileColumns || first + k >= panels.depth) continue;
        target[k] = tile.unscaled(k, column) * tile.scale(column);
      }
    }
  }
};

/// Calls `body(std::type_identity<Tile>{})`.
template <typename Body>
void withTileOf(const BlockedMatrix& matrix, const Body& body) {
  switch (matrix.layout.format) {
    case cpu::BlockFormat::Int8: return body(std::type_identity<CodeTile<8>>{});
    case cpu::BlockFormat::Int4: return body(std::type_identity<CodeTile<4>>{});
    default: return body(std::type_identity<HalfTile>{});
  }
}

/// Calls `body(std::type_identity<Tile>{}, T{})`.
template <typename Body>
void withTileAndType(const BlockedMatrix& matrix, ElementType type, const Body& body) {
  withTileOf(matrix, [&](auto tile) {
    switch (type) {
      case ElementType::Float16: return body(tile, Half{});
      case ElementType::Bfloat16: return body(tile, Bfloat16{});
      default: return body(tile, float{});
    }
  });
}

template <typename Start>
void startProduct(const Start& start, const BlockedMatrix& matrix, const BlockedProduct& product) {
  // A lone row has a kernel of its own, which needs far fewer registers.
  constexpr int kBandRows = 8;
  const Panels panels(matrix);
  const Index bands = divideRoundingUp(product.rows, kBandRows);
  const int64_t blocks = bands * matrix.layout.panels();
  const int64_t rowBytes = product.rows > 1 ? product.aStride * elementSize(product.type) : 0;
  const bool isAligned =
      (reinterpret_cast<uintptr_t>(product.a) | rowBytes) % kBlockedAlignment == 0;
  withTileAndType(
      matrix, product.type, [&]<typename Tile, typename T>(std::type_identity<Tile>, T) {
        if (product.rows == 1) {
          start(blocks, MultiplyPanel<Tile, T, 1>{panels, product, bands, isAligned});
        } else {
          start(blocks, MultiplyPanel<Tile, T, kBandRows>{panels, product, bands, isAligned});
        }
      });
}

template <typename Start>
void startExpansion(const Start& start, const BlockedMatrix& matrix, ElementType type,
                    void* target) {
  const Panels panels(matrix);
  const int64_t tiles = matrix.layout.panels() * panels.steps * kTilesAcross;
  withTileAndType(matrix, type, [&]<typename Tile, typename T>(std::type_identity<Tile>, T) {
    start(divideRoundingUp(tiles, kBlockedThreads),
          ExpandTiles<Tile, T>{panels, static_cast<T*>(target)});
  });
}

template <typename Start>
void startGather(const Start& start, Reporter reporter, const BlockedMatrix& matrix,
                 const int64_t* indices, int64_t count, float* y) {
  const Panels panels(matrix);
  withTileOf(matrix, [&]<typename Tile>(std::type_identity<Tile>) {
    start(divideRoundingUp(count * panels.steps, kBlockedThreads),
          GatherTiles<Tile>{panels, indices, count, y, reporter});
  });
}

}  // namespace rlx::cuda
