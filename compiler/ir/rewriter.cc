#include "compiler/ir/rewriter.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

Uses::Uses(const Graph& graph) : uses_(graph.valueCount()) {
  record(graph.body());
}

void Uses::record(const Region& region) {
  for (const auto& node : region.nodes) {
    for (const Value operand : node->operands) {
      if (operand) uses_[operand.id()].users.push_back(node.get());
    }
    for (const auto& nested : node->regions) record(*nested);
  }
  for (const Value result : region.results) uses_[result.id()].isRegionResult = true;
}

const Node* Uses::soleUser(Value value) const {
  const Entry& entry = uses_[value.id()];
  if (entry.isRegionResult || entry.users.empty() || entry.users.front() != entry.users.back()) {
    return nullptr;
  }
  return entry.users.front()->parent == value.region() ? entry.users.front() : nullptr;
}

Rewriter::Rewriter(const Graph& source, Graph& target, const Rule& rule)
    : rule_(rule),
      uses_(source),
      builder_(target, Builder::Symbols::Kept),
      mapping_(source.valueCount()) {}

Graph Rewriter::rewrite(const Graph& source, const Rule& rule) {
  Graph target(source.evaluator(), source.dims());
  Rewriter rewriter(source, target, rule);
  Values inputs;
  for (const Value parameter : source.body().parameters) {
    inputs.push_back(rewriter.builder_.addInput({}, parameter.type()));
  }
  target.body().results = rewriter.inlineRegion(source.body(), inputs);
  target.info = source.info;
  removeDeadCode(target);
  return target;
}

Value Rewriter::mapped(Value old) const {
  if (!old) return {};
  if (!mapping_[old.id()]) fail("internal error: a pass dropped a value that is still used");
  return mapping_[old.id()];
}

Values Rewriter::mapped(const Values& old) const {
  Values values;
  for (const Value value : old) values.push_back(mapped(value));
  return values;
}

void Rewriter::replace(Value old, Value value) {
  TypeRule::requireElement(value, old.element());
  mapping_[old.id()] = reshape(builder_, value, old.shape());
}

void Rewriter::replace(const Values& old, const Values& values) {
  for (size_t index = 0; index < old.size(); ++index) replace(old[index], values.at(index));
}

void Rewriter::copy(const Node& node) {
  Regions regions;
  for (const auto& region : node.regions) {
    const auto body = [&](const Values& parameters) { return inlineRegion(*region, parameters); };
    regions.push_back(builder_.buildRegion(typesOf(region->parameters), body));
    regions.back()->failure = region->failure;
  }
  replace(node.results, builder_.addNode(node.op, mapped(node.operands), std::move(regions)));
}

void Rewriter::rewriteNodes(const Region& region) {
  for (const auto& node : region.nodes) {
    builder_.setOrigin(node->origin);
    if (!rule_(*this, *node)) copy(*node);
  }
}

Values Rewriter::inlineRegion(const Region& region, const Values& arguments) {
  replace(region.parameters, arguments);
  rewriteNodes(region);
  return mapped(region.results);
}

}  // namespace rlx::compiler
