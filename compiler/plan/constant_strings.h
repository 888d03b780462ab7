#pragma once

#include <string>
#include <unordered_map>

#include "compiler/ir/tensor.h"

namespace rlx::compiler {

/// The pool of a plan's constant strings. It holds those that are stored in it, each once.
class ConstantStrings {
 public:
  /// A constant of the IR as a dense tensor of handles into this pool.
  Tensor pooled(const Tensor& strings);
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  std::unordered_map<std::string_view, uint64_t> handles_;
};

}  // namespace rlx::compiler
