#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/provider/ort_api.h"

namespace rlx::provider {

/// Where a subgraph's inputs and outputs are among those of the node that replaced it.
struct Wiring {
  /// Throws Failure unless the node has every input, and the subgraph every output.
  Wiring(const OrtNode* fused, std::span<const std::string> inputNames,
         std::span<const std::string> outputNames);

  std::vector<size_t> inputs;
  std::vector<std::optional<size_t>> outputs;  ///< Absent for one that nothing reads.
};

/// One run of that node, in the subgraph's order.
class Call {
 public:
  Call(OrtKernelContext* context, const Wiring& wiring);

  const OrtKernelContext* context() const { return context_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }
  bool wantsOutput(size_t index) const { return wiring_.outputs[index].has_value(); }
  /// The memory to fill. Throws Failure unless the model declares the output with that type.
  std::span<std::byte> output(size_t index, int type, std::span<const int64_t> shape) const;

 private:
  OrtKernelContext* context_;
  const Wiring& wiring_;
  std::vector<Tensor> inputs_;
};

}  // namespace rlx::provider
