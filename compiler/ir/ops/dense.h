// Matrix products, and the windows that slide over channels-last images [batch, spatial...,
// channels]. They take only the types that arithmetic is carried out in; the functions at the end
// widen the others.
#pragma once

#include <limits>
#include <optional>

#include "compiler/ir/builder.h"
#include "kernels/cpu/dense/pooling.h"
#include "kernels/program.h"

namespace rlx::compiler {

using cpu::Pooling;

/// What a float32 MatMul or Conv does to its sums: program(clamp(sum + bias + residual), ...).
/// Only fusion makes one, and it adds these optional operands.
struct Epilogue {
  static constexpr size_t kBias = 2;      ///< Of rank 1, along the result's last axis.
  static constexpr size_t kResidual = 3;  ///< Of the result's shape.
  /// The program's inputs after the first, each a matrix that broadcasts to the result's
  /// [all axes but the last, last axis].
  static constexpr size_t kProgramInputs = 4;

  float lowest = -std::numeric_limits<float>::infinity();
  float highest = std::numeric_limits<float>::infinity();
  std::optional<Program> program;  ///< Has one float32 output, and can't fail.

  bool clamps() const { return lowest != Epilogue().lowest || highest != Epilogue().highest; }
  void fields(Fields& field) const;
  void check(TypeRule& rule, const Type& result) const;
};

/// (a [batch..., rows, depth], b [batch..., depth, columns]) -> [batch..., rows, columns].
/// The operands have one rank, and their batch axes broadcast.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  Epilogue epilogue;

  void fields(Fields& field) const { epilogue.fields(field); }
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes);
};

/// How a window moves. Each list has an entry for each of one to three spatial axes.
struct Sliding {
  Extents strides;
  Extents dilations;
  Shape padBefore;
  Shape padAfter;

  int rank() const { return static_cast<int>(strides.size()); }
  void fields(Fields& field) const;
};

/// (x, weights [kernel..., channels / groups, outputs]) -> [batch, spatial..., outputs].
struct Conv {
  static constexpr std::string_view kName = "conv";
  Sliding sliding;
  int64_t groups = 1;
  Epilogue epilogue;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes) {
    if (axes.operandCount() <= Epilogue::kBias) axes.keepLeading(0, 1);
  }
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

/// (x) -> [batch, spatial..., channels].
struct Pool {
  static constexpr std::string_view kName = "pool";
  Pooling pooling;
  Shape kernel;
  Sliding sliding;
  /// Adds a last window that hangs over the padding, unless it would start there.
  bool ceilMode = false;
  /// With Max: gives, as int64, where in its image each maximum lies, in row-major order.
  bool locates = false;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes);
};

/// The node's epilogue, if it is a MatMul or a Conv.
const Epilogue* epilogueOf(const Node& node);
/// The node's MatMul or Conv with another epilogue.
Op withEpilogue(const Node& node, Epilogue epilogue);

/// x in the type that arithmetic on it is carried out in.
Value widened(Builder& b, Value x);
/// As numpy.matmul, for any number type.
Value matMul(Builder& b, Value x, Value y);
Value convolve(Builder& b, Value x, Value weights, Sliding sliding, int64_t groups);
Value pool(Builder& b, Value x, const Pool& op);

}  // namespace rlx::compiler
