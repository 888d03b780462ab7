#include <algorithm>

#include "compiler/compose/term.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/stablehlo/algebra/pivot_loop.h"
#include "compiler/stablehlo/importer.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

Arrays callNamed(const Call& call, std::string_view attribute) {
  Importer& importer = call.importer();
  return importer.call(importer.calls().function(call.word(attribute)), call.operands());
}

Arrays importCall(const Call& call, Builder& /*b*/) {
  return callNamed(call, "callee");
}

/// JAX wraps CHLO's operations so. For real operands their kernels beat the decompositions.
Arrays importComposite(const Call& call, Builder& b) {
  const std::string_view name = call.word("name");
  const OperationEntry* own = findOperation(name);
  const bool isPlain = name.starts_with("chlo.") && !name.starts_with("chlo.broadcast_") &&
                       std::ranges::none_of(call.operands(), &Array::isComplex);
  return isPlain && own != nullptr ? own->import(call, b) : callNamed(call, "decomposition");
}

Arrays importCopy(const Call& call, Builder& /*b*/) {
  return call.resultCount() > 0 ? call.operands() : Arrays();
}

/// On a mesh of one device, a shard is the whole.
Arrays importShardMap(const Call& call, Builder& /*b*/) {
  const Body body = call.body();
  call.requireOperands(body.parameters.size());
  for (size_t index = 0; index < call.operandCount(); ++index) {
    const TensorType& shard = body.parameters[index];
    if (!shard.isStatic() || shapeOf(shard.shape) == call.operand(index).shape()) continue;
    fail("it splits an operand into shards of {}, and a plan runs on one device", shard.text());
  }
  return body.run(call.operands());
}

Array importDeviceNumber(const Call& /*call*/, Builder& b) {
  return scalar(b, 0, ElementType::Uint32);
}

Value scalarOf(const Arrays& arrays, ElementType element, std::string_view what) {
  if (arrays.size() != 1 || arrays.front().real.type() != Type{element, {}}) {
    fail("its {} must be one scalar of {}", what, nameOf(element));
  }
  return arrays.front().real;
}

/// `index` is in range, and `order` gives the region of each of its values.
Arrays branchOn(const Call& call, Builder& b, Value index, const std::vector<size_t>& order) {
  if (const Tensor* known = constantOf(index)) {
    return call.body(order[known->integers().front()]).run({});
  }
  Regions branches;
  Arrays results;
  for (const size_t region : order) {
    branches.push_back(b.buildRegion({}, [&](const Values& /*none*/) {
      results = call.body(region).run({});
      return partsOf(results);
    }));
  }
  return fromParts(buildCase(b, index, std::move(branches)), results);
}

Arrays importIf(const Call& call, Builder& b) {
  return branchOn(call, b, scalarOf(call.operands(), ElementType::Bool, "condition"), {1, 0});
}

/// Any index that is out of range takes the last branch.
Arrays importCase(const Call& call, Builder& b) {
  const Value given = scalarOf(call.operands(), ElementType::Int32, "index");
  std::vector<size_t> order = {0};
  while (order.size() < call.regionCount()) order.push_back(order.size());
  const Node* widening = appliedBy(given, Function::Cast);
  if (order.size() == 2 && widening != nullptr &&
      widening->operand(0).element() == ElementType::Bool) {
    return branchOn(call, b, widening->operand(0), order);
  }
  const Term index = Term(b, given).as(ElementType::Int64);
  const Term last = index.likeDim(std::ssize(order) - 1);
  return branchOn(call, b, choose(index < 0, last, atMost(index, last)), order);
}

/// The condition is the loop's first carry, so it is imported before the loop and after the body.
Arrays importWhile(const Call& call, Builder& b) {
  if (std::optional<Arrays> results = resultsOfPivotLoop(call, b)) return *std::move(results);
  const Body condition = call.body(0);
  const Body body = call.body(1);
  const auto holds = [&](const Arrays& state) {
    return scalarOf(condition.run(state), ElementType::Bool, "condition");
  };
  const Value starts = holds(call.operands());
  if (splatOf(starts) == 0) return call.operands();
  if (call.regionCount() != 2) fail("it must have two regions");

  // What the body only hands on is no carry, so a constant or a dimension stays known inside it.
  const Block& written = call.operation().regions.back();
  if (written.results.size() != call.operandCount() ||
      written.parameters.size() != call.operandCount()) {
    fail("its body must take and give {} tensors", call.operandCount());
  }
  const auto changingOf = [&](const Arrays& state) {
    Arrays changing;
    for (size_t index = 0; index < state.size(); ++index) {
      if (written.results[index] != written.parameters[index]) changing.push_back(state[index]);
    }
    return changing;
  };
  const Arrays initial = changingOf(call.operands());
  const auto stateOf = [&](const Values& carries) {
    const Arrays changing = fromParts({carries.begin() + 1, carries.end()}, initial);
    Arrays state = call.operands();
    auto next = changing.begin();
    for (size_t index = 0; index < state.size(); ++index) {
      if (written.results[index] != written.parameters[index]) state[index] = *next++;
    }
    return state;
  };
  const auto carriesOf = [&](Value goesOn, const Arrays& state) {
    Values carries = partsOf(changingOf(state));
    carries.insert(carries.begin(), goesOn);
    return carries;
  };
  const LoopInputs inputs{.conditional = true, .carries = carriesOf(starts, call.operands())};
  return stateOf(buildLoop(b, inputs, [&](Value, const Values& carries, const Values& /*rows*/) {
    const Arrays next = body.run(stateOf(carries));
    return carriesOf(holds(next), next);
  }));
}

}  // namespace

OperationTable controlOperations() {
  return {
      {"@LayoutConstraint", importCopy},
      {"@SPMDFullToShardShape", importCopy},
      {"@SPMDShardToFullShape", importCopy},
      {"@Sharding", importCopy},
      {"@annotate_device_placement", importCopy},
      {"@xla.sdy.FuncResultSharding", importCopy},
      {"@xla.sdy.PropagationBarrier", importCopy},
      {"@xla.sdy.ShardingGroup", importCopy},
      {"func.call", importCall},
      {"sdy.manual_computation", importShardMap},
      {"sdy.propagation_barrier", importCopy},
      {"sdy.reshard", importCopy},
      {"sdy.sharding_constraint", importCopy},
      {"sdy.sharding_group", importCopy},
      {"stablehlo.case", importCase},
      {"stablehlo.composite", importComposite},
      {"stablehlo.if", importIf},
      {"stablehlo.optimization_barrier", importCopy},
      {"stablehlo.partition_id", importDeviceNumber},
      {"stablehlo.replica_id", importDeviceNumber},
      {"stablehlo.while", importWhile},
  };
}

}  // namespace rlx::compiler::stablehlo
