// Complex inputs and outputs. In the IR each is a float32 or float64 tensor with a last axis of 2.
// An importer marks it, and the plan's signature then shows it as complex, without that axis.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/graph.h"

namespace rlx::compiler {

void markComplexInput(ModelInfo& info, const std::string& name);
void markComplexOutput(ModelInfo& info, const std::string& name);

/// The types that callers see.
class VisibleTypes {
 public:
  explicit VisibleTypes(const ModelInfo& info);

  /// These throw CompileError for a marked tensor that can't hold complex numbers.
  Type ofInput(const std::string& name, const Type& stored) const;
  Type ofOutput(const std::string& name, const Type& stored) const;

  /// The graph's metadata without the marks, which travel in it.
  const std::vector<std::pair<std::string, std::string>>& metadata() const { return metadata_; }

 private:
  std::set<std::string> complexInputs_;
  std::set<std::string> complexOutputs_;
  std::vector<std::pair<std::string, std::string>> metadata_;
};

/// A complex tensor as the IR holds it. Any other is returned as it is.
Tensor asParts(const Tensor& tensor);

}  // namespace rlx::compiler
