#include "compiler/ir/builder.h"

#include <algorithm>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/float16.h"
#include "compiler/ir/fold.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/tabular/strings.h"

namespace rlx::compiler {
namespace {

constexpr size_t kMaxRegionDepth = 64;

/// Equal for nodes that compute the same thing.
std::string keyOf(const Op& op, const Values& operands) {
  std::string key(op.name());
  if (const auto* check = op.as<Check>()) {
    return key + std::to_string(check->requirement.condition.id());
  }
  for (const Value operand : operands) key += operand ? ' ' + std::to_string(operand.id()) : " _";
  // Reading one value twice gives the same symbols, whichever were made for the second reading.
  if (op.as<ReadDims>() != nullptr) return key;
  return key + op.fields(Fields::Purpose::Compare).text();
}

}  // namespace

Builder::Builder(Graph& graph, Symbols symbols)
    : graph_(graph), symbols_(symbols), origin_(std::make_shared<Origin>()) {
  scopes_.push_back({&graph.body(), {}});
}

Value Builder::addInput(GraphInput input, Type type) {
  Region& body = graph_.body();
  body.parameters.push_back(
      graph_.newValue(std::move(type), nullptr, &body, body.parameters.size()));
  graph_.info.inputs.push_back(std::move(input));
  return body.parameters.back();
}

void Builder::addOutput(std::string name, Value value) {
  graph_.body().results.push_back(value);
  graph_.info.outputs.push_back(std::move(name));
}

Values Builder::addNode(const Op& op, const Values& operands, Regions regions) {
  TypeRule rule(operands, regions);
  Types types = op.infer(rule);
  requireStringsSuit(op, operands, types);
  for (const Requirement& requirement : rule.requirements()) append(Check{requirement}, {}, {}, {});

  if (op.effect() == Effect::None && regions.empty() && !types.empty()) {
    if (symbols_ == Symbols::Foldable) {  // As in an importer.
      if (isInexactCast(op, operands)) return append(op, operands, {}, std::move(types));
      if (std::optional<Values> folded = foldInFloat32(*this, op, operands, types)) return *folded;
    }
    const bool definesSymbols = !op.definedSymbols().empty();
    if (types.size() == 1 && !definesSymbols) {
      if (const Value simpler = op.simplify(*this, operands, types.front())) return {simpler};
    }
    if (!definesSymbols || symbols_ == Symbols::Foldable) {
      if (std::optional<Values> folded = fold(*this, op, operands, types)) return *folded;
    }
  }
  return append(op, operands, std::move(regions), std::move(types));
}

Values Builder::append(const Op& op, const Values& operands, Regions regions, Types types) {
  const bool isReusable = op.effect() == Effect::None && regions.empty() &&
                          (symbols_ == Symbols::Foldable || op.definedSymbols().empty());
  std::string key;
  if (isReusable) {
    key = keyOf(op, operands);
    for (const Scope& scope : scopes_) {
      const auto found = scope.nodesByKey.find(key);
      if (found == scope.nodesByKey.end()) continue;
      lastNode_ = found->second;
      return lastNode_->results;
    }
  }
  Region* region = scopes_.back().region;
  auto node = std::make_unique<Node>(op, operands, Values(), std::move(regions), origin_, region);
  for (Type& type : types) {
    node->results.push_back(
        graph_.newValue(std::move(type), node.get(), region, node->results.size()));
  }
  if (isReusable) scopes_.back().nodesByKey.emplace(std::move(key), node.get());
  lastNode_ = region->nodes.emplace_back(std::move(node)).get();
  return lastNode_->results;
}

const Node& Builder::addNodeWithoutResults(const Op& op, const Values& operands) {
  addNode(op, operands);
  return *lastNode_;
}

void Builder::require(Dim condition, std::string_view message, Shape arguments) {
  const Values none;
  TypeRule rule(none, {});
  rule.require(condition, message, std::move(arguments));
  for (const Requirement& requirement : rule.requirements()) append(Check{requirement}, {}, {}, {});
}

std::unique_ptr<Region> Builder::buildRegion(const Types& parameters,
                                             const std::function<Values(const Values&)>& body) {
  if (scopes_.size() > kMaxRegionDepth) fail("graphs are nested over {} deep", kMaxRegionDepth);
  auto region = std::make_unique<Region>();
  region->parent = scopes_.back().region;
  for (const Type& type : parameters) {
    region->parameters.push_back(
        graph_.newValue(type, nullptr, region.get(), region->parameters.size()));
  }
  const std::shared_ptr<const Origin> origin = origin_;
  const auto leave = [&] {
    scopes_.pop_back();
    origin_ = origin;
  };
  scopes_.push_back({region.get(), {}});
  try {
    region->results = body(region->parameters);
  } catch (...) {
    leave();
    throw;
  }
  leave();
  return region;
}

}  // namespace rlx::compiler
