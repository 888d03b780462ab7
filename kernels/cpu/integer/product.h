// Channels-last convolution of 8-bit integers by packed weights. A matmul is a convolution whose
// window is one pixel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/integer/finish.h"
#include "kernels/cpu/integer/rows.h"
#include "kernels/cpu/integer/wide.h"
#include "kernels/cpu/integer/winograd.h"

namespace rlx::cpu::integer {

struct Factors {
  const void* x = nullptr;  ///< Dense.
  /// Empty for a float32 x, which is quantized as `quantizeDynamically` does it.
  std::optional<Quantization> quantization;
  bool appliesScale = false;             ///< Whether the scale of x multiplies those of the output.
  const std::byte* weights = nullptr;    ///< From packWeights, and aligned to 8 bytes.
  const int32_t* weightZeros = nullptr;  ///< Those it was given. Null where all are 0.
  const int16_t* winogradWeights = nullptr;
};

/// A product with every choice made. Its sums are exact, modulo 2^32, on every instruction set.
/// It owns no memory, and y must not overlap x.
class ProductKernel {
 public:
  ProductKernel() = default;
  /// The filter is not empty. `quantizesInput` says that x will be float32, and
  /// `offersWinograd` that the factors will have those weights too.
  ProductKernel(const Window& window, const FilterShape& filter, bool quantizesInput, Isa isa,
                int workers, bool offersWinograd = false);

  int64_t scratchBytes() const { return workers_ * workerBytes_ + quantizedBytes_; }

  /// `context` has at most as many workers as the kernel was made for.
  void run(const Context& context, const Factors& factors, const Output& output) const;

 private:
  struct Job;

  /// The block of rows that a worker's scratch holds.
  struct Band {
    int64_t number;  ///< Counts through the groups too.
    bool isWide;
  };
  struct Workspace;

  void planScratch();
  Workspace workspaceOf(const Context& context, int worker) const;
  bool prefersWide(const Workspace& space, Tile tile, int64_t rows) const;
  void runPanels(const Job& job, int64_t part, int worker) const;
  void multiplyBytes(const Workspace& space, Tile tile, IndexRange pixels, bool findsRisks,
                     const Finisher& finisher) const;
  void multiplyWide(const Workspace& space, const Tile& tile, IndexRange pixels,
                    const Finisher& finisher) const;
  void runDepthwise(const Job& job, IndexRange pixels, int worker) const;

  Window window_;
  FilterShape filter_;
  WeightLayout layout_;
  TileKernel tile_;
  const WideKernels* wide_ = nullptr;  ///< Null where it can't pay.
  std::optional<WinogradKernel> winograd_;
  int workers_ = 1;
  bool mayReadInPlace_ = false;  ///< Whether the pixels of x are the rows.
  int64_t inputCount_ = 0;
  Split rows_;
  Split columns_;  ///< Of one group.
  Split tasks_{.parts = 0};

  int64_t quantizedBytes_ = 0;
  int64_t workerBytes_ = 0;
  int64_t rowStride_ = 0;
  /// Where a worker's scratch has its rows, or a depthwise filter's taps, and what follows them.
  int64_t rowsOffset_ = 0;
  int64_t risksOffset_ = 0;
  int64_t bandOffset_ = 0;
  int64_t rowSumsOffset_ = 0;
  int64_t wideStride_ = 0;
  int64_t wideRowsOffset_ = 0;
  int64_t widePanelOffset_ = 0;
};

}  // namespace rlx::cpu::integer
