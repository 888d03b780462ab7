// The compiler's front door: a model file in, a plan out.
#pragma once

#include <filesystem>

#include "compiler/options.h"
#include "compiler/plan/plan_image.h"

namespace rlx::compiler {

class Graph;

/// Throws CompileError. Weights are packed only as the returned image is written.
PlanImage compile(const std::filesystem::path& model, const CompileOptions& options);

/// The last step of `compile`, for a graph that has been through `runPasses`.
PlanImage planOf(const Graph& graph, const CompileOptions& options);

}  // namespace rlx::compiler
