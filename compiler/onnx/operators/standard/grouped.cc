#include "compiler/onnx/operators/standard/grouped.h"

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/selection.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// With more groups than this, a branch for each would cost more than packed weights gain.
constexpr int64_t kMaxBranches = 4096;

Value applyGroup(Builder& b, Value rows, Dim group, const GroupWork& work) {
  const auto apply = [&](Dim number) {
    return reshape(b, work.apply(rows, number), {rows.dim(0), work.row.shape[0]});
  };
  if (!work.branches) return apply(clamp(group, 0, work.groups - 1));
  if (work.groups.constant() > kMaxBranches) {
    fail("it has {} groups of constant weights; the limit is {}", work.groups.constant(),
         kMaxBranches);
  }
  Regions branches;
  for (int64_t number = 0; number < work.groups.constant(); ++number) {
    branches.push_back(
        b.buildRegion({}, [&](const Values& /*parameters*/) { return Values{apply(number)}; }));
  }
  return buildCase(b, dimScalar(b, group), std::move(branches)).front();
}

Value importGroupedMatMul(const OnnxNode& node, Builder& b) {
  Value weights = node.input(1);
  if (weights.rank() != 3) fail("the weights are {}, but must have rank 3", weights.type().text());
  if (node.integer("transB", 0) != 0) weights = moveAxis(b, weights, 1, 2);
  Value bias = node.optionalInput(3);
  if (bias) bias = withShape(b, bias, "bias", {weights.dim(0), weights.dim(2)});
  const Value x = widened(b, node.input(0));
  const auto apply = [&](Value rows, Dim group) {
    const Value y = matMul(b, rows, widened(b, partOfGroup(b, weights, group)));
    return bias ? add(b, y, widened(b, partOfGroup(b, bias, group))) : y;
  };
  const bool branches = constantOf(weights) != nullptr && weights.dim(0).constant() <= kMaxBranches;
  const GroupWork work{weights.dim(0), branches, {x.element(), {weights.dim(2)}}, apply};
  return cast(b, applyByGroup(b, x, node.input(2), work), node.input(0).element());
}

}  // namespace

Value applyByGroup(Builder& b, Value x, Value choices, const GroupWork& work) {
  if (x.rank() != 2 || choices.rank() != 2) {
    fail("{} and {} must be matrices", x.type().text(), choices.type().text());
  }
  choices = withShape(b, choices, "the choice of groups", {x.dim(0), choices.dim(1)});
  const Dim count = choices.count();
  const Dim width = work.row.shape[0];
  const Shape shape = {x.dim(0), choices.dim(1), width};
  const Value zeros = broadcastTo(b, scalar(b, 0, work.row.element), {count, width});
  b.require(either(isEqual(count, 0), isLess(0, work.groups)), "it has no groups to choose from");
  if (count == 0) return reshape(b, zeros, shape);

  const Values sorted =
      sort(b, checkedIndices({b, reshape(b, choices, {count})}, work.groups), 0, false);
  const Values runs = uniqueRows(b, unsqueeze(b, sorted[0], 1), true);
  Values columns = {gather(b, sorted[0], runs[0], 0), runs[0], runs[2]};
  for (Value& column : columns) column = unsqueeze(b, column, 1);
  const LoopInputs inputs{
      .maxTrips = runs[0].dim(0), .carries = {zeros}, .scanned = {concat(b, columns, 1)}};
  const auto body = [&](Value /*trip*/, const Values& results, const Values& run) {
    const Shape numbers = readDims(b, run[0]);
    const Dim size = clamp(numbers[2], 0, count);
    const Term members(b, sliceAxis(b, sorted[1], 0, clamp(numbers[1], 0, count - size), size));
    const Value rows = gather(b, x, members / members.likeDim(choices.dim(1)), 0);
    const Value y = applyGroup(b, rows, numbers[0], work);
    return Values{scatterTuples(b, results[0], unsqueeze(b, members, 1), y, ScatterMode::Replace)};
  };
  return reshape(b, buildLoop(b, inputs, body).front(), shape);
}

Value partOfGroup(Builder& b, Value all, Dim group) {
  return all ? squeeze(b, sliceAxis(b, all, 0, group, 1), 0) : all;
}

OperatorTable groupedOperators() {
  return {{kOnnxDomain, "GroupedMatMul", importGroupedMatMul}};
}

}  // namespace rlx::compiler
