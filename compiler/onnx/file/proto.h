// From Protobuf's messages to plain structs. Every function throws CompileError.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "compiler/onnx/file/model.h"

namespace onnx {
class AttributeProto;
class FunctionProto;
}  // namespace onnx

namespace rlx::compiler {

/// Fills the start of the buffer and returns the number of bytes, which is 0 at the end.
using ByteSource = std::function<size_t(std::span<char> buffer)>;

/// The file is never in memory as a whole, and no weight is there twice.
ModelSpec parseBinaryModel(const ByteSource& source);
ModelSpec parseTextModel(const std::string& onnxText);

/// These take the tensors out of the message.
FunctionSpec takeFunction(onnx::FunctionProto& proto);
Attribute takeAttribute(onnx::AttributeProto& proto, bool keepSerialized);

}  // namespace rlx::compiler
