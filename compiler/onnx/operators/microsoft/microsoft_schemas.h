#pragma once

#include <optional>

#include "compiler/onnx/file/schema.h"

namespace rlx::compiler {

/// Of the operators that ONNX Runtime defines and libonnx doesn't. An attribute is listed only if
/// its importer obeys it, refuses it, or has no use for it. Empty for any other operator.
std::optional<SchemaFacts> findMicrosoftSchema(const NodeSpec& node);

}  // namespace rlx::compiler
