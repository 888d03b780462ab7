// Which nodes of an ONNX graph are needed, and in which order.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace rlx::compiler {

struct GraphSpec;
struct NodeSpec;

struct Schedule {
  /// Each after those that it depends on, and otherwise in the file's order.
  std::vector<const NodeSpec*> nodes;
  std::vector<std::string_view> outputs;
  /// For each name that is read, the last position in `nodes` that does; for an output, their
  /// count.
  std::unordered_map<std::string_view, size_t> lastUse;
  /// The names that are read but not defined here, so that they must come from an outer graph.
  std::vector<std::string_view> captures;
};

/// The result points into both arguments. Nested graphs must have their schedules already. Throws
/// CompileError for a cycle, or a name that is defined twice.
Schedule scheduleOf(const GraphSpec& graph, const std::vector<std::string>& outputs);

/// Its inputs, and what its graphs capture.
std::vector<std::string_view> namesReadBy(const NodeSpec& node);

}  // namespace rlx::compiler
