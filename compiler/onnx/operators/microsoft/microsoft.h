// The parts of the com.microsoft family, which are ONNX Runtime's own operators.
#pragma once

#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable codedWeightOperators();
OperatorTable expertOperators();
OperatorTable gatedOperators();
OperatorTable microsoftNormOperators();
OperatorTable withdrawnOperators();

/// `addend` may be null.
Value plusOptional(Builder& b, Value x, Value addend);

// For what microsoft_schemas.cc lists and an importer doesn't implement.

/// Throws CompileError if an input from `first` on is present. `what` names those inputs.
void refuseInputsFrom(const OnnxNode& node, size_t first, std::string_view what);
/// Throws CompileError if that integer attribute is given another value than `usual`.
void refuseOption(const OnnxNode& node, std::string_view name, int64_t usual = 0);

}  // namespace rlx::compiler
