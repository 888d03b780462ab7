#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "tools/provider/part.h"

namespace rlx::provider {

/// The provider of one session.
///
/// A failure to compile is fatal once nodes are taken. So it compiles when it is asked what it can
/// do, and only hands the results over when it is asked to compile.
class ExecutionProvider : public OrtEp {
 public:
  ExecutionProvider(const OrtSessionOptions* options, const OrtLogger* logger);

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  /// `contextNode` is set where the session writes a model of such nodes.
  OrtNodeComputeInfo* kernelFor(const OrtGraph* graph, const OrtNode* fused, OrtNode*& contextNode);
  OrtNodeComputeInfo* storedKernelFor(const OrtGraph* graph, const OrtNode* fused) const;
  /// A claim that ONNX Runtime makes only to choose which functions to inline is not reported.
  void reportLeft();

  Owned<OrtSessionOptions> options_;
  Shared shared_;
  /// Those of the last claim, under the name of each of their outputs.
  std::unordered_map<std::string, std::shared_ptr<Part>> claimed_;
  std::vector<std::string> left_;
  bool hasCompiled_ = false;
};

}  // namespace rlx::provider
