#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tools/provider/part.h"

namespace rlx::provider {

struct Claim {
  Group group;
  std::unique_ptr<Part> part;
  /// ONNX Runtime must keep passing the constants, since the application supplies some.
  bool needsConstants = false;
};

struct Claims {
  std::vector<Claim> parts;
  std::vector<std::string> left;  ///< For each node that was refused, its name and the reason.
};

/// Compiles the whole graph or, where the compiler refuses nodes, what lies between those.
Claims claimParts(const GraphView& graph, const Shared& shared);

}  // namespace rlx::provider
