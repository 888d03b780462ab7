// Primitives that draw random numbers. kernels/philox.h says how the draws are numbered.
#pragma once

#include <cstdint>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// The copies that unrolling makes of a node share its stream, and so its count of executions.
struct RandomStream {
  uint32_t number = 0;
  uint64_t seed = 0;  ///< Mixed with the session's.

  void fields(Fields& field) const;
};

/// () -> float32 or float64 draws: uniform in [0, 1), or standard normal.
struct Random {
  static constexpr std::string_view kName = "random";
  static constexpr Effect kEffect = Effect::Draws;
  RandomStream stream;
  bool normal;
  Type type;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
};

/// (logits[..., V], float32 temperature, int64 top_k, float32 top_p) -> int64[..., draws], as
/// docs/rlx-operators.md defines ai.rlx.Sample. The last three operands have rank 0.
///
/// Generation gives logits[rows, V], a temperature for each row, and four more operands: float32
/// min_p, and the int64 numbers[rows], seeds[rows] and step of kernels/sampled_rows.h.
struct Sample {
  static constexpr std::string_view kName = "sample";
  static constexpr Effect kEffect = Effect::Draws;
  static constexpr size_t kUsualOperands = 4;
  RandomStream stream;
  int64_t draws = 1;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  static bool mayFail(const Node& /*node*/) { return true; }
};

}  // namespace rlx::compiler
