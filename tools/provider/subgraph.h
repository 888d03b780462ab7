#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/provider/graph_view.h"
#include "tools/provider/weights.h"

namespace rlx::provider {

/// A group of nodes as a model of its own. It outlasts the graph once its weights are kept.
struct Subgraph {
  /// `protos` has one for each node of the graph. The boundary must be of tensors.
  Subgraph(const GraphView& graph, const Group& group, std::span<const Message> protos);

  /// With these in place of `inputs`.
  std::string model(std::span<const Port> declared) const;
  bool hasRanks() const;

  std::vector<Port> inputs;   ///< With the shapes that ONNX Runtime inferred, which may be wrong.
  std::vector<Port> outputs;  ///< Without shapes.
  Weights weights;

 private:
  std::string withoutInputs_;
};

}  // namespace rlx::provider
