#pragma once

#include "tools/provider/call.h"
#include "tools/provider/subgraph.h"

namespace rlx::provider {

/// A subgraph in a session of ONNX Runtime's own, for the inputs that no plan can serve. Nodes that
/// a provider has taken can't be handed back, and what ran before must go on running.
class Fallback {
 public:
  /// The subgraph must outlive it.
  Fallback(const Subgraph& subgraph, int threads);

  /// Any number of threads may call it.
  void run(const Call& call) const;

 private:
  std::vector<const char*> inputNames_;
  std::vector<const char*> outputNames_;
  Owned<OrtSession> session_;
};

}  // namespace rlx::provider
