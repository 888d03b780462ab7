// Constant matrices that a plan stores in panels, mostly in fewer bits than float32.
#pragma once

#include <optional>

#include "compiler/ir/builder.h"
#include "kernels/cpu/blocked/layout.h"

namespace rlx::compiler {

/// Weights that a model holds as codes already, column by column, as MatMulNBits does.
struct StoredCodes {
  Tensor codes;                 ///< uint8 [columns, bytes], the low bits of a byte first.
  Tensor scales;                ///< Floats [columns, blocks].
  std::optional<Tensor> zeros;  ///< Floats like the scales, or packed like the codes.
  int bits = 4;
  int64_t blockDepth = 32;
};

/// () -> element[1..., depth, columns]. A plan holds it only as the right-hand side of a MatMul or
/// the matrix of a GatherColumns; `storeWeights` expands it for any other use.
struct BlockedConstant {
  static constexpr std::string_view kName = "blocked_constant";
  cpu::BlockedLayout layout;
  /// One of these two is set. The matrix is of floats [depth, columns], and is rounded when packed.
  std::optional<Tensor> matrix;
  std::optional<StoredCodes> stored;
  /// Whether a product with it may round its other operand to 16 bits.
  bool roundsInputs = false;
  int rank = 2;
  /// What its products take and give. Only a device has any but float32.
  ElementType element = ElementType::Float32;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
};

/// (BlockedConstant, int64 indices[positions...]) -> float32[positions..., depth]. Indices are as
/// Gather's.
struct GatherColumns {
  static constexpr std::string_view kName = "gather_columns";

  static void fields(Fields& /*field*/) {}
  static Types infer(TypeRule& rule);
  static void axes(Axes& axes) { axes.keepLeading(1, axes.operand(1).rank()); }
  static bool mayFail(const Node& /*node*/) { return true; }
};

}  // namespace rlx::compiler
