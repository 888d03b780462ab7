// Whether a model can be imported at all, judged before any node is.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/onnx/file/model.h"

namespace rlx::compiler {

/// Throws CompileError for a version that is too new, or where ONNX's own domain isn't imported.
int opsetOf(std::string_view domain, const Opsets& opsets);

/// Throws CompileError that lists every unsupported operator which the schedule needs, in nested
/// graphs and functions too. Also refuses recursion, and a model that is too large or too deep.
/// Gives the number of nodes with all functions expanded.
int64_t requireSupport(const ModelSpec& model, const Schedule& schedule);

/// For each node of the main graph, in the file's order: what it needs and the importer lacks, as a
/// sentence, or an empty text.
std::vector<std::string> unsupportedOperators(const ModelSpec& model);

}  // namespace rlx::compiler
