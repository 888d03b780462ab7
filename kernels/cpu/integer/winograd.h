// Winograd's F(4x4, 3x3) in integers: a quarter of the multiplications, and the same exact sums.
//
// With the transforms scaled to whole numbers, the points of both operands fit 16 bits, and a tile
// comes out 576 times too large, modulo 2^32. An odd factor can be undone there. The other, 64,
// costs six bits, so the weights must keep every sum within 2^25.
//
// The weights are int16[outputs / 16, rounded up][36], each a panel of wide.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/integer/finish.h"
#include "kernels/cpu/integer/rows.h"
#include "kernels/cpu/integer/wide.h"
#include "kernels/cpu/integer/winograd_transforms.h"

namespace rlx::cpu::integer {

/// Whether WinogradKernel takes the convolution, and is faster than products of bytes without VNNI.
bool gainsFromWinograd(const Window& window, const FilterShape& filter);

int64_t winogradElements(const FilterShape& filter);

/// These two take dense weights [9, inputs, outputs], and a zero point for each output.
bool staysExactInWinograd(const FilterShape& filter, const int8_t* values,
                          std::span<const int32_t> zeros);
void transformWinogradWeights(const FilterShape& filter, const int8_t* values,
                              std::span<const int32_t> zeros, int16_t* points);

class WinogradKernel {
 public:
  /// The convolution gainsFromWinograd(), and `isa` has wide kernels.
  WinogradKernel(const Window& window, const FilterShape& filter, Isa isa, int workers);

  int64_t workerBytes() const { return paddingOffset_ + roundUp(inputs_, kScratchAlignment); }

  /// `scale` multiplies those of the output. The context has workerBytes() for each worker.
  void run(const Context& context, const Images& images, float scale, const int16_t* weights,
           const Output& output) const;

 private:
  struct Origin {
    int64_t image;
    int64_t row;
    int64_t column;
  };

  Origin originOf(int64_t tile) const;
  void transformInputs(const Images& images, IndexRange tiles, std::byte* scratch) const;
  void computeSums(const int16_t* weights, int64_t tiles, IndexRange columns,
                   std::byte* scratch) const;
  void finishTiles(const Finisher& finisher, IndexRange tiles, std::byte* scratch,
                   int worker) const;

  Window window_;
  int64_t inputs_;
  int64_t tilesDown_;
  int64_t tilesAcross_;
  const WideKernels* wide_;
  const WinogradTransforms* transforms_;
  Split tiles_;
  Split columns_;
  /// A worker's scratch has the sums, the products of one panel, the inputs' points and a pixel of
  /// padding. Strides count elements.
  int64_t productStride_;
  int64_t pointStride_;
  int64_t productsOffset_;
  int64_t pointsOffset_;
  int64_t paddingOffset_;
};

}  // namespace rlx::cpu::integer
