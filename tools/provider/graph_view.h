#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tools/provider/protos.h"

namespace rlx::provider {

/// Positions of nodes, ascending. No path leaves a group and comes back to it.
using Group = std::vector<size_t>;

/// The graph that ONNX Runtime offers, in running order. It is valid during that call.
class GraphView {
 public:
  struct Node {
    const OrtNode* handle;
    std::string opType;
    std::string text;  ///< For messages.
    Values reads;      ///< Its inputs, and then what its graphs capture.
    size_t inputCount;
    Values writes;
    bool isTaken;  ///< By another provider, or by this one in an earlier round.
  };

  struct Boundary {
    Values inputs;
    Values constants;
    Values outputs;
    /// A constant is among the inputs, since the application supplies it.
    bool hasSupplied = false;
  };

  /// `options` are the session's, which may hold values for initializers.
  GraphView(const OrtGraph* graph, const OrtSessionOptions* options);

  const OrtGraph* handle() const { return handle_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  bool isConstant(const OrtValueInfo* value) const;
  Boundary boundaryOf(const Group& group) const;
  /// What is left without those nodes, in as few groups as the paths through them allow.
  std::vector<Group> without(const Group& group, const std::unordered_set<size_t>& left) const;

 private:
  const OrtGraph* handle_;
  std::vector<Node> nodes_;
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<std::string, std::vector<size_t>> readers_;
  std::unordered_set<std::string> supplied_;
};

}  // namespace rlx::provider
