#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "compiler/stablehlo/reader/module.h"

namespace rlx::compiler::stablehlo {

/// Of calls and regions together.
inline constexpr int kMaxCallDepth = 256;

/// The functions that the entry reaches.
class CallGraph {
 public:
  /// Throws CompileError for a missing entry or function, for recursion, and for all the
  /// unsupported operations at once.
  explicit CallGraph(const Module& module);

  const FunctionSpec& entry() const { return *entry_; }
  /// Throws CompileError if there is none.
  const FunctionSpec& function(std::string_view name) const;
  /// The function of a `func.call`; null for any other operation.
  const FunctionSpec* calleeOf(const Operation& operation) const;
  /// How many operations it has once every call is inlined.
  double inlinedSize(const FunctionSpec& function) const { return sizes_.at(&function); }
  int64_t writtenSize() const { return module_.operationCount; }

 private:
  struct Unsupported {
    Position first;
    int64_t count = 0;
  };

  double visit(const Block& block, int depth);
  double visitCallee(const Operation& caller, const Attribute& name, int depth);
  void requireSupport() const;

  const Module& module_;
  const FunctionSpec* entry_ = nullptr;
  std::unordered_map<const FunctionSpec*, double> sizes_;  ///< Negative while it is visited.
  std::map<std::string, Unsupported> unsupported_;
};

}  // namespace rlx::compiler::stablehlo
