// The ai.rlx operators that take a body over scalars, and the slicing and padding that go with
// them. docs/rlx-operators.md defines them. All are expressed in the existing primitives.
#pragma once

#include "compiler/onnx/graph/node.h"

namespace rlx::compiler {

Values importMap(const OnnxNode& node, Builder& b);
Values importCustomReduce(const OnnxNode& node, Builder& b);
Values importReduceWindow(const OnnxNode& node, Builder& b);
Value importSelectAndScatter(const OnnxNode& node, Builder& b);
Values importSliceScatter(const OnnxNode& node, Builder& b);
Values importSort(const OnnxNode& node, Builder& b);
Value importDynamicSlice(const OnnxNode& node, Builder& b);
Value importDynamicUpdateSlice(const OnnxNode& node, Builder& b);
Value importInteriorPad(const OnnxNode& node, Builder& b);

}  // namespace rlx::compiler
