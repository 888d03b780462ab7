// Products of float or double matrices with any strides: every float64 MatMul and Conv, and the
// blocks of the factorizations.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/strided/tiles.h"

namespace rlx::cpu {

/// For one worker, and for any product of at most these sizes.
int64_t productScratchBytes(int64_t depth, int64_t columns, int64_t elementBytes);

/// How products of one set of sizes and strides are computed. c has dense rows. The bits of a
/// result don't depend on the number of workers.
template <typename T>
class ProductMethod {
 public:
  ProductMethod() = default;
  /// Without `mayPack` it needs no scratch, and b must have dense rows.
  ProductMethod(const Product<T>& like, Isa isa, bool mayPack = true);

  /// For each worker.
  int64_t scratchBytes() const { return scratchBytes_; }
  /// Of one product, as `tasksFor` counts it.
  double work() const { return work_; }
  /// Whether `turn` does anything.
  bool turns() const { return kind_ == Kind::Dots; }
  /// Has the next run read the rows in the other order. No result changes.
  void turn() { isBackwards_ = !isBackwards_; }

  void run(const Context& context, const Product<T>& product) const;

 private:
  enum class Kind : uint8_t { Empty, Tiles, Row, Dots };

  Product<T> oriented(const Product<T>& product) const;
  void planTiles(const Product<T>& product, bool mayPack);
  void runShared(const Context& context, const Product<T>& product) const;
  void runBlocks(const Context& context, const Product<T>& product, std::byte* scratch) const;
  void runKernel(const Product<T>& product) const;

  const TileKernels<T>* kernels_ = nullptr;
  Kind kind_ = Kind::Empty;
  bool isTransposed_ = false;  ///< It is computed as c' = b' a'.
  bool isOneCall_ = false;
  bool isBackwards_ = false;
  bool packsA_ = false;
  bool packsB_ = false;
  int64_t depthStep_ = 0;
  int64_t columnStep_ = 0;
  int64_t scratchBytes_ = 0;
  double work_ = 0;
};

}  // namespace rlx::cpu
