// What the operators that run the application's code share.
#pragma once

#include "compiler/onnx/graph/node.h"

namespace rlx::compiler {

/// The last `count` inputs, as shapes, if the node has `shape_inputs`; otherwise none.
Values takeShapeInputs(const OnnxNode& node, Values& inputs, size_t count);

/// The types of `count` results: that of `like`, which may be null, except where the attribute
/// `types` or the `shapes` say otherwise.
Types resultTypes(const OnnxNode& node, Builder& b, size_t count, Value like, const Values& shapes);

Values importLaunch(const OnnxNode& node, Builder& b);

}  // namespace rlx::compiler
