#include "compiler/compose/scalar_body.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// Whether all that depends on the parameters is elementwise work on single elements, and the rest
/// may be computed once for all elements.
bool worksOnElements(const Region& body) {
  std::unordered_set<const Node*> varying;
  const auto varies = [&](Value value) {
    if (!value || value.region() != &body) return false;
    return value.producer() == nullptr || varying.contains(value.producer());
  };
  for (const auto& node : body.nodes) {
    if (!node->regions.empty() || node->op.effect() != Effect::None ||
        !node->op.definedSymbols().empty()) {
      return false;
    }
    if (std::ranges::none_of(node->operands, varies)) continue;
    if ((node->as<Elementwise>() == nullptr && !isView(*node)) || node->result().count() != 1) {
      return false;
    }
    varying.insert(node.get());
  }
  return true;
}

Shape commonShape(const Values& tensors) {
  Shape shape;
  for (const Value tensor : tensors) {
    if (std::ssize(shape) < tensor.rank())
      shape.insert(shape.begin(), tensor.rank() - shape.size(), 1);
    for (int back = 1; back <= tensor.rank(); ++back) {
      Dim& extent = shape[shape.size() - back];
      extent = broadcastOf(extent, tensor.dim(-back));
    }
  }
  return shape;
}

std::string elementsText(const std::vector<ElementType>& elements) {
  std::string list;
  for (const ElementType element : elements) {
    list += text("{}{}", list.empty() ? "" : ", ", nameOf(element));
  }
  return list;
}

std::optional<ScatterMode> plainModeOf(const ScalarBody& body, size_t index, size_t count,
                                       ElementType element) {
  if (body.returnsParameter(index, count + index)) return ScatterMode::Replace;
  const auto is = [&](Function function) {
    return body.computes(index, function, index, count + index) ||
           body.computes(index, function, count + index, index);
  };
  const bool isBool = element == ElementType::Bool;
  if (is(Function::Add)) return ScatterMode::Add;
  if (is(Function::Multiply)) return ScatterMode::Multiply;
  if (is(Function::Min) || (isBool && is(Function::And))) return ScatterMode::Min;
  if (is(Function::Max) || (isBool && is(Function::Or))) return ScatterMode::Max;
  return {};
}

}  // namespace

ScalarBody::ScalarBody(Builder& b, std::string name, Import import,
                       const std::vector<ElementType>& parameters)
    : b_(b), name_(std::move(name)), importOn_(std::move(import)) {
  Types types;
  for (const ElementType element : parameters) types.push_back({element, {}});
  trace_ = b.buildRegion(types, importOn_);
  isElementwise_ = worksOnElements(*trace_);
}

void ScalarBody::requireResults(const std::vector<ElementType>& elements) const {
  std::vector<ElementType> given;
  for (const Value result : trace_->results) given.push_back(result.element());
  if (given == elements) return;
  fail("its {} gives ({}), but must give ({})", name_, elementsText(given), elementsText(elements));
}

Values ScalarBody::apply(const Values& arguments) const {
  const Shape shape = commonShape(arguments);
  Values repeated;
  for (const Value argument : arguments) repeated.push_back(broadcastTo(b_, argument, shape));
  Values results = isElementwise_ ? replay(repeated) : applyInLoop(repeated, shape);
  for (Value& result : results) result = broadcastTo(b_, result, shape);
  return results;
}

Values ScalarBody::replay(const Values& arguments) const {
  std::unordered_map<uint32_t, Value> varying;
  std::unordered_map<uint32_t, Value> fixed;
  const auto varies = [&](Value old) { return old && varying.contains(old.id()); };
  const auto asFixed = [&](Value old) {
    return old && old.region() == trace_.get() ? fixed.at(old.id()) : old;
  };
  const auto asTensor = [&](Value old) {
    if (varies(old)) return varying.at(old.id());
    return reshape(b_, asFixed(old), Shape(arguments.front().rank(), 1));
  };
  for (size_t index = 0; index < arguments.size(); ++index) {
    varying[trace_->parameters[index].id()] = arguments[index];
  }
  const std::shared_ptr<const Origin> origin = b_.origin();
  for (const auto& node : trace_->nodes) {
    b_.setOrigin(node->origin);
    Values operands = node->operands;
    if (std::ranges::none_of(operands, varies)) {
      std::ranges::transform(operands, operands.begin(), asFixed);
      const Values results = b_.addNode(node->op, operands);
      for (const Value old : node->results) fixed[old.id()] = results[old.position()];
      continue;
    }
    std::ranges::transform(operands, operands.begin(), asTensor);
    const bool onlyRearranges = selectsFromFirst(*node);
    varying[node->result().id()] = onlyRearranges ? operands.front() : b_.add(node->op, operands);
  }
  b_.setOrigin(origin);
  Values results;
  for (const Value result : trace_->results) results.push_back(asTensor(result));
  return results;
}

Values ScalarBody::applyInLoop(const Values& arguments, const Shape& shape) const {
  LoopInputs inputs{.maxTrips = product(shape)};
  for (const Value argument : arguments) {
    inputs.scanned.push_back(reshape(b_, argument, {inputs.maxTrips}));
  }
  Values results =
      buildLoop(b_, inputs, [&](Value /*trip*/, const Values& /*carries*/, const Values& scalars) {
        return importOn_(scalars);
      });
  for (Value& result : results) result = reshape(b_, result, shape);
  return results;
}

bool ScalarBody::computes(size_t result, Function function, size_t first, size_t second) const {
  const Node* node = appliedBy(trace_->results[result], function);
  return isElementwise_ && node != nullptr &&
         node->operands == Values{trace_->parameters[first], trace_->parameters[second]};
}

bool ScalarBody::returnsParameter(size_t result, size_t parameter) const {
  return isElementwise_ && trace_->results[result] == trace_->parameters[parameter];
}

Combiner combinerFor(Builder& b, std::string name, ScalarBody::Import import,
                     const Values& tensors) {
  std::vector<ElementType> elements;
  for (const Value tensor : tensors) elements.push_back(tensor.element());
  std::vector<ElementType> parameters = elements;
  parameters.insert(parameters.end(), elements.begin(), elements.end());
  const auto body =
      std::make_shared<const ScalarBody>(b, std::move(name), std::move(import), parameters);
  body->requireResults(elements);

  Combiner combiner{.apply = [body](const Values& left, const Values& right) {
    Values arguments = left;
    arguments.insert(arguments.end(), right.begin(), right.end());
    return body->apply(arguments);
  }};
  for (size_t index = 0; index < elements.size(); ++index) {
    if (const auto mode = plainModeOf(*body, index, elements.size(), elements[index])) {
      combiner.plain.push_back(*mode);
    }
  }
  if (combiner.plain.size() < elements.size()) combiner.plain.clear();
  return combiner;
}

}  // namespace rlx::compiler
