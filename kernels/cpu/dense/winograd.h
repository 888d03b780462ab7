// 3x3 convolution with 2.25 or 4 times fewer multiplications, for 1.8 or 4 times the weights.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/block.h"
#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dense/convolution_shape.h"
#include "kernels/cpu/dense/winograd_transforms.h"

namespace rlx::cpu {

/// One group of at least 16 adjacent input channels, under a 3x3 window without stride or dilation.
bool suitsWinograd(const ConvolutionShape& shape);

/// The tile that is expected to be fastest, or 0 where the direct kernel is.
int bestWinogradTile(const ConvolutionShape& shape);

/// Weights must be smaller than this, so that no sum overflows in a tile that isn't uneven.
inline constexpr float kWinogradWeightLimit = 1e12F;

/// Computes what ConvolutionKernel does, from weights that transformWinogradWeights() wrote.
///
/// The transforms mix all pixels of a tile, so a NaN, an infinity or a fill value such as -9999
/// would spoil outputs whose windows don't hold it. Such a tile is *uneven*, and computed directly.
class WinogradKernel {
 public:
  WinogradKernel() = default;
  WinogradKernel(const ConvolutionShape& shape, int tile, Isa isa, int workers);

  int64_t scratchBytes() const;
  void run(const Context& context, const float* x, const float* weights, float* y,
           const Epilogue& epilogue = {}) const;

 private:
  static constexpr int64_t kBlockColumns = 64;
  /// The weights of so many input channels of one panel are recovered at a time.
  static constexpr int64_t kRecoveredInputs = 64;
  static constexpr int64_t kRecoveredElements = 9 * kRecoveredInputs * kPanelColumns;

  struct Operands {
    const float* x;
    const float* weights;
    float* y;
    const Epilogue& epilogue;
    const float* zeros;  ///< A pixel of padding.
    float* outputPoints;
    float* recoveredWeights;
    bool* isUneven;  ///< For each tile.
  };
  struct Origin {
    int64_t image;
    int64_t row;
    int64_t column;
    int64_t height;  ///< Of the tile's outputs that lie inside the image.
    int64_t width;
  };

  Origin originOf(int64_t tile) const;
  int64_t outputPixelOf(const Origin& origin) const;
  void findPixels(const Operands& operands, const Origin& origin, WinogradPixels& pixels) const;
  void transformInputs(const Operands& operands, IndexRange tiles, float* points) const;
  void computeOutputs(const Operands& operands, IndexRange tiles, IndexRange columns,
                      const float* points, int worker) const;
  void multiplyPoints(const Operands& operands, IndexRange tiles, IndexRange columns,
                      const float* points, float* products) const;
  void finish(const Epilogue& epilogue, IndexRange tiles, IndexRange columns, int worker) const;

  // In winograd_uneven.cc.
  bool isUneven(const WinogradPixels& pixels, const Origin& origin, float energy) const;
  void computeUneven(const Operands& operands, IndexRange tiles, IndexRange columns, float* sums,
                     int worker) const;
  void addWindows(const WinogradPixels& pixels, IndexRange inputs, const float* weights,
                  float* sums) const;
  void storeSums(const Operands& operands, const Origin& origin, IndexRange columns,
                 const float* sums) const;

  ConvolutionShape shape_;
  int64_t tile_ = 0;
  int64_t tilesDown_ = 0;
  int64_t tilesAcross_ = 0;
  int workers_ = 1;
  BlockKernel multiply_ = nullptr;
  WinogradTransforms transforms_;
  Split tiles_{.parts = 0};
  Split columns_;
  /// With too few tiles to go round, all are transformed first and the workers split the columns.
  bool sharesInputs_ = false;
  int64_t inputPointStride_ = 0;
  int64_t outputPointStride_ = 0;
  std::array<int64_t, kMaxWinogradPoints> pixelOffsets_{};  ///< In x, from a tile's first pixel.
};

}  // namespace rlx::cpu
