// Convolution along one axis with up to 4.7 times fewer multiplies.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/block.h"
#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dense/line/shape.h"
#include "kernels/cpu/dense/line/transforms.h"

namespace rlx::cpu {

/// What ToomCook works out.
struct LineMatrices {
  const float* input = nullptr;  ///< As transforms.h describes this and the next.
  const float* output = nullptr;
  /// A matrix [depth, outputs] for each point, as packPanels() writes one.
  const float* points = nullptr;
};

/// Computes what ConvolutionKernel does.
///
/// The transforms mix all pixels of a tile, so a NaN, an infinity or a fill value such as -9999
/// would spoil outputs whose windows don't hold it. Such a tile is *uneven*, and computed directly.
class LineKernel {
 public:
  /// The tile suits the shape.
  LineKernel(const LineShape& shape, LineTile tile, Isa isa, int workers);

  int64_t scratchBytes() const;
  /// `filter` is as packFilter() wrote it.
  void run(const Context& context, const float* x, const float* filter,
           const LineMatrices& matrices, float* y, const Epilogue& epilogue = {}) const;

 private:
  static constexpr int64_t kMostBlockTiles = 96;

  struct Operands;
  struct Origin {
    int64_t line;
    int64_t position;  ///< Of the tile's first output.
    int64_t outputs;   ///< That lie inside the line.
  };
  /// A tile's outputs, as consecutive rows.
  struct Target {
    float* y;
    int64_t yStride;
    Epilogue epilogue;
  };
  using Pixels = std::array<const float*, LineTile::kMostPixels>;

  Origin originOf(int64_t tile) const;
  int64_t rowOf(const Origin& origin) const {
    return origin.line * shape_.axis.output + origin.position;
  }
  Target targetOf(const Operands& operands, const Origin& origin, int64_t column) const;
  void findPixels(const Operands& operands, const Origin& origin, Pixels& pixels) const;
  bool isUneven(const Pixels& pixels, const Origin& origin) const;
  void runBlock(const Operands& operands, IndexRange tiles, IndexRange columns, int worker) const;
  void multiplyPoints(const Operands& operands, int64_t tiles, IndexRange columns,
                      const float* points, float* products) const;
  void computeDirectly(const Operands& operands, const Origin& origin, IndexRange columns) const;
  void finish(const Epilogue& epilogue, IndexRange tiles, IndexRange columns, int worker) const;

  LineShape shape_;
  LineTile tile_;
  int64_t tileOutputs_;
  int64_t tilesInLine_;
  int workers_;
  BlockKernel multiply_;
  LineTransforms transforms_;
  Split tiles_{.parts = 0};
  Split shares_;             ///< Of the columns, where there are too few tiles to go round.
  int64_t stepColumns_ = 0;  ///< Of a share, that are multiplied and transformed at a time.
  int64_t pointStride_ = 0;
  int64_t productStride_ = 0;
};

}  // namespace rlx::cpu
