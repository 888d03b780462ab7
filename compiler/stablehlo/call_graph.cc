#include "compiler/stablehlo/call_graph.h"

#include <algorithm>
#include <vector>

#include "compiler/error.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

struct Refusal {
  std::string_view start;  ///< The whole name, unless it ends with "_" or ".".
  std::string_view reason;
};

constexpr std::string_view kCollective = "a collective, and a plan runs on one device";
constexpr std::string_view kOtherPlatform = "made for a GPU or a TPU: export for the platform cpu";
constexpr std::string_view kCallback = "a call back into Python, which a plan can't make";

constexpr Refusal kRefusals[] = {
    {"stablehlo.all_", kCollective},
    {"stablehlo.async_", kCollective},
    {"stablehlo.collective_", kCollective},
    {"stablehlo.cross-replica-sum", kCollective},
    {"stablehlo.reduce_scatter", kCollective},
    {"stablehlo.recv", "a transfer over a channel, and a plan runs on one device"},
    {"stablehlo.send", "a transfer over a channel, and a plan runs on one device"},
    {"sdy.all_", kCollective},
    {"@ragged_all_to_all", kCollective},
    {"@lapack_", "a routine of LAPACK that rlxc lacks"},
    {"@Eigh", kOtherPlatform},
    {"@LuDecomposition", kOtherPlatform},
    {"@ProductOfElementaryHouseholderReflectors", kOtherPlatform},
    {"@Qr", kOtherPlatform},
    {"@__gpu$xla.", kOtherPlatform},
    {"@cu_lu_", kOtherPlatform},
    {"@cu_threefry2x32_ffi", kOtherPlatform},
    {"@cusolver_", kOtherPlatform},
    {"@hip_lu_", kOtherPlatform},
    {"@hip_threefry2x32_ffi", kOtherPlatform},
    {"@hipsolver_", kOtherPlatform},
    {"@mosaic_gpu_", kOtherPlatform},
    {"@tpu_custom_call", kOtherPlatform},
    {"@xla_python_", kCallback},
    {"@xla_ffi_python_", kCallback},
    {"vhlo.", "the versioned dialect: convert it by stablehlo-translate --deserialize"},
};

std::string_view refusalOf(std::string_view name) {
  for (const auto& [start, reason] : kRefusals) {
    const bool isPrefix = start.ends_with('_') || start.ends_with('.');
    if (isPrefix ? name.starts_with(start) : name == start) return reason;
  }
  return {};
}

/// A custom call that is neither known nor refused is the application's.
bool isSupported(std::string_view name) {
  return findOperation(name) != nullptr || (name.starts_with('@') && refusalOf(name).empty());
}

const FunctionSpec& entryOf(const Module& module) {
  if (const auto found = module.functions.find("main"); found != module.functions.end()) {
    return found->second;
  }
  std::vector<const FunctionSpec*> candidates;
  for (const auto& [name, function] : module.functions) {
    if (function.isPublic) candidates.push_back(&function);
  }
  if (candidates.size() == 1) return *candidates.front();
  fail("the program has no function @main, and {} public ones\n  name its entry @main",
       candidates.size());
}

}  // namespace

CallGraph::CallGraph(const Module& module) : module_(module), entry_(&entryOf(module)) {
  sizes_[entry_] = -1;
  const double size = visit(entry_->body, 0);
  sizes_[entry_] = size;
  requireSupport();
}

const FunctionSpec& CallGraph::function(std::string_view name) const {
  const auto found = module_.functions.find(name);
  if (found == module_.functions.end() || !sizes_.contains(&found->second)) {
    fail("the function @{} is not defined", name);
  }
  return found->second;
}

const FunctionSpec* CallGraph::calleeOf(const Operation& operation) const {
  if (operation.name != "func.call") return nullptr;
  const Attribute* name = findAttribute(operation.attributes, "callee");
  return name != nullptr && name->word ? &function(*name->word) : nullptr;
}

double CallGraph::visit(const Block& block, int depth) {
  double size = 0;
  for (const Operation& operation : block.operations) {
    if (depth > kMaxCallDepth) {
      fail("{}: {}: calls and regions nest over {} deep", operation.position.text(), operation.name,
           kMaxCallDepth);
    }
    if (const std::string name = registeredName(operation); !isSupported(name)) {
      ++unsupported_.try_emplace(name, operation.position).first->second.count;
    }
    size += 1;
    for (const Block& region : operation.regions) size += visit(region, depth + 1);
    for (const auto& [key, value] : operation.attributes) {
      if (key == "callee" || key == "decomposition") size += visitCallee(operation, value, depth);
      if (key != "called_computations" || !value.entries) continue;
      for (const auto& entry : *value.entries) size += visitCallee(operation, entry.value, depth);
    }
  }
  return size;
}

double CallGraph::visitCallee(const Operation& caller, const Attribute& name, int depth) {
  const auto found = name.word ? module_.functions.find(*name.word) : module_.functions.end();
  if (found == module_.functions.end()) {
    fail("{}: {}: the function {} is not defined", caller.position.text(), caller.name,
         name.source.substr(0, 200));
  }
  const FunctionSpec* callee = &found->second;
  if (sizes_.try_emplace(callee, -1).second) {
    const double size = visit(callee->body, depth + 1);
    sizes_[callee] = size;
  }
  if (sizes_[callee] < 0) {
    fail("{}: {}: @{} calls itself, and recursion is not supported", caller.position.text(),
         caller.name, callee->name);
  }
  return sizes_[callee];
}

void CallGraph::requireSupport() const {
  if (unsupported_.empty()) return;
  std::string message = unsupported_.size() == 1
                            ? "an operation is not supported:"
                            : text("{} operations are not supported:", unsupported_.size());
  for (const auto& [name, uses] : unsupported_) {
    message +=
        text("\n  {}: {}{}", uses.first.text(), name.starts_with('@') ? "custom call " : "", name);
    if (uses.count > 1) message += text(" (and {} more)", uses.count - 1);
    if (const std::string_view reason = refusalOf(name); !reason.empty()) {
      message += text(" is {}", reason);
    }
  }
  throw CompileError(message);
}

}  // namespace rlx::compiler::stablehlo
