// Operators that carry a state along a sequence, other than RNN, GRU and LSTM. ONNX and ONNX
// Runtime each define linear attention and the causal convolution.
#pragma once

#include "compiler/onnx/registry.h"

namespace rlx::compiler {

/// For each token: S = exp(decay) S, then S += k (beta (v - k S)), and the result is scale q S.
/// Neighbouring heads share those of an operand that has fewer.
struct LinearAttention {
  Value q;  ///< [batch, tokens, heads, depth], as are k and v.
  Value k;
  Value v;
  Value decay;  ///< [batch, tokens, heads of v, 1 or depth]. Null for none.
  Value beta;   ///< [batch, tokens, heads of v or 1]. If it is null, v alone is added.
  Value state;  ///< [batch, heads of v, depth, depth of v]. Null for zeros.
  bool keepsStates = false;
};

/// In float32: the results [batch, tokens, heads, depth of v], the last state, and maybe every
/// state. It reads the node's update_rule and scale.
Values attendLinearly(const OnnxNode& node, Builder& b, const LinearAttention& operands);

/// From [batch, tokens, heads * depth] to [batch, tokens, heads, depth].
Value cutIntoHeads(Builder& b, Value x, Dim heads);

OperatorTable statefulOperators();

}  // namespace rlx::compiler
