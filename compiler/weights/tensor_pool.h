#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/tensor.h"

namespace rlx::compiler {

/// Finds tensors of equal content wherever they lie. Exporters write tied weights twice, and what
/// is folded or merged in two copies of a model is computed twice.
class TensorPool {
 public:
  /// The first tensor given here that has the same type, shape and bits.
  Tensor intern(const Tensor& tensor);

 private:
  std::unordered_map<std::string, Tensor> byIdentity_;
  std::unordered_map<std::string, std::vector<Tensor>> bySample_;
  /// Identities are addresses, which must not be reused.
  std::vector<Tensor> seen_;
};

}  // namespace rlx::compiler
