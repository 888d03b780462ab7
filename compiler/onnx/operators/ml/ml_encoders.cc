// The encoders of ai.onnx.ml, from numbers to numbers.
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/ml/ml.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// For each element of x, one more than the position of the last key that it equals, or else 0.
Term findKeys(Builder& b, Value x, Value keys) {
  const Term matches = isSame({b, unsqueeze(b, x, x.rank())}, {b, keys});
  const Term numbers = choose(matches, positions(b, keys.dim(0), ElementType::Int32) + 1, 0);
  return atLeast({b, dropAxes(b, reduce(b, numbers, Reduction::Max, {-1}), {-1})}, 0);
}

Value importOneHotEncoder(const OnnxNode& node, Builder& b) {
  if (!node.has("cats_int64s")) fail("its categories are strings, which are not supported");
  const Value categories = integerVector(b, node.integers("cats_int64s"));
  const Dim count = categories.dim(0);
  const Value x = cast(b, node.input(0), ElementType::Int64);
  Term place = (findKeys(b, x, categories) - 1).as(ElementType::Int64);
  if (!node.flag("zeros", true)) place = checkedIndices(place, count);
  return equals({b, unsqueeze(b, place, x.rank())}, iota(b, count)).as(ElementType::Float32);
}

/// The keys or the values, in whichever attribute they are.
Value tableOf(const OnnxNode& node, Builder& b, std::string_view side) {
  if (const std::string name = text("{}_tensor", side); node.has(name)) {
    const Tensor table = node.tensor(name);
    return constant(b, table.reshaped({table.count()}));
  }
  if (const std::string name = text("{}_int64s", side); node.has(name)) {
    return integerVector(b, node.integers(name));
  }
  const std::string name = text("{}_floats", side);
  if (!node.has(name)) fail("its {} are strings, which are not supported", side);
  return realVector(b, node.reals(name), ElementType::Float32);
}

Value importLabelEncoder(const OnnxNode& node, Builder& b) {
  const Value keys = tableOf(node, b, "keys");
  const Value values = withShape(b, tableOf(node, b, "values"), "the list of values", keys.shape());
  Value fallback = isFloat(values.element())
                       ? scalarLike(b, node.real("default_float", -0.0), values)
                       : dimScalar(b, node.integer("default_int64", -1));
  if (node.has("default_tensor")) fallback = constant(b, node.tensor("default_tensor"));
  const Value results =
      concat(b, {reshape(b, cast(b, fallback, values.element()), {1}), values}, 0);
  return gather(b, results, findKeys(b, node.input(0), keys), 0);
}

}  // namespace

OperatorTable mlEncoderOperators() {
  return {
      {kMlDomain, "LabelEncoder", importLabelEncoder},
      {kMlDomain, "OneHotEncoder", importOneHotEncoder},
  };
}

}  // namespace rlx::compiler
