// EPContext nodes, which hold a plan in a model or name its file. Their inputs and outputs are the
// plan's, in order.
#pragma once

#include <filesystem>
#include <memory>

#include "rlx/rlx.hpp"
#include "tools/provider/settings.h"

namespace rlx::provider {

/// Of the file that the graph came from. Empty for a model that was given in memory.
std::filesystem::path modelPathOf(const OrtGraph* graph);

bool isOwnContextNode(const OrtNode* node);

/// Also writes the plan's file, unless the settings embed it. The caller owns the result.
OrtNode* makeContextNode(const OrtGraph* graph, const OrtNode* fused, const Plan& plan,
                         const Settings& settings);

struct StoredPlan {
  std::shared_ptr<void> bytes;  ///< Of an embedded plan, which must not outlive them.
  Plan plan;
};

/// The model may come from anyone. So an embedded plan is loaded as bytes, whose machine code
/// doesn't run unasked, and a file must lie under the model's folder.
StoredPlan loadContextNode(const OrtGraph* graph, const OrtNode* node, const Settings& settings);

}  // namespace rlx::provider
