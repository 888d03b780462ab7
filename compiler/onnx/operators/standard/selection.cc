// Operators whose data decides how long their result is.
#include "compiler/ir/ops/selection.h"

#include <algorithm>

#include "compiler/compose/elements.h"
#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// Input 0 and the axis to work along. Without the attribute, the input is flattened.
std::pair<Value, int> inputAndAxis(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  if (node.has("axis")) return {x, node.axis("axis")};
  return {reshape(b, x, {x.count()}), 0};
}

/// Exporters drop the updates that lie outside a tensor by a NonZero of a few flags.
bool isSurelyTrue(const OnnxNode& node, Builder& b, Value flags) {
  constexpr int64_t kMaxFlags = 8;
  if (flags.element() != ElementType::Bool || !constantsOf(flags.shape()) ||
      flags.count().constant() > kMaxFlags) {
    return false;
  }
  IndexRanges& ranges = node.call().importer.movingSlices.ranges;
  return std::ranges::all_of(elementsOf(b, flags),
                             [&](Value flag) { return ranges.boundsOf(flag).lowest == 1; });
}

Value importNonZero(const OnnxNode& node, Builder& b) {
  Value x = node.input(0);
  if (isSurelyTrue(node, b, x)) x = broadcastTo(b, scalarLike(b, 1, x), x.shape());
  if (x.rank() > 0) return nonZero(b, x);
  // The specification gives a scalar no coordinates, where NumPy and ONNX Runtime give it one.
  return sliceAxis(b, nonZero(b, withRank(b, x, 1)), 0, 0, 0);
}

Value importCompress(const OnnxNode& node, Builder& b) {
  const auto [x, axis] = inputAndAxis(node, b);
  const Value condition = node.input(1);
  if (condition.rank() != 1)
    fail("the condition must be a vector, not {}", condition.type().text());
  return gather(b, x, squeeze(b, nonZero(b, condition), 0), axis);
}

Values importUnique(const OnnxNode& node, Builder& b) {
  const auto [x, axis] = inputAndAxis(node, b);
  Values results = uniqueRows(b, flatten(b, moveAxis(b, x, axis, 0), 1), node.flag("sorted", true));
  results.insert(results.begin(), gather(b, x, results.front(), axis));
  return results;
}

Value importNonMaxSuppression(const OnnxNode& node, Builder& b) {
  const auto scalarInput = [&](size_t index) { return reshape(b, node.input(index), {}); };
  const Dim limit = node.hasInput(2) ? readDims(b, scalarInput(2)).front() : 0;
  Values inputs = {node.input(0), node.input(1),
                   node.hasInput(3) ? scalarInput(3) : scalar(b, 0, ElementType::Float32)};
  if (node.hasInput(4)) inputs.push_back(scalarInput(4));
  return suppressNonMaxima(b, inputs, limit, node.flag("center_point_box"));
}

}  // namespace

OperatorTable selectionOperators() {
  return {
      {kOnnxDomain, "Compress", importCompress},
      {kOnnxDomain, "NonMaxSuppression", importNonMaxSuppression},
      {kOnnxDomain, "NonZero", importNonZero},
      {kOnnxDomain, "Unique", importUnique},
  };
}

}  // namespace rlx::compiler
