#pragma once

#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace rlx::compiler {

struct PassEntry {
  std::string_view name;
  bool isRequired;  ///< Lowering needs it, so it runs with -O0 too and can't be skipped.
};

/// The passes of the options' target, in their order.
std::vector<PassEntry> passList(const CompileOptions& options);

/// Runs the passes in their order: all but the skipped ones, or without `options.optimize` only the
/// required ones.
Graph runPasses(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
