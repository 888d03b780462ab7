// Codes that are packed into words, and the blocks of them that share a scale.
#pragma once

#include "compiler/onnx/registry.h"

namespace rlx::compiler {

/// The first `count` codes of each row of uint8, as uint8. The low bits of a byte come first.
Value unpackBytes(Builder& b, Value bytes, int64_t bits, Dim count);

/// Repeats each position of `axis` `times` times, and keeps the first `extent`.
Value repeatAlong(Builder& b, Value x, int axis, Dim times, Dim extent);

Value importDequantizePacked(const OnnxNode& node, Builder& b);

OperatorTable packedOperators();

}  // namespace rlx::compiler
