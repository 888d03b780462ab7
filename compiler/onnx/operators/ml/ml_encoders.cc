// The operators of ai.onnx.ml that look keys up.
#include <numeric>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/selection.h"
#include "compiler/ir/ops/tabular/lookup.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/node_call.h"
#include "compiler/onnx/graph/structures.h"
#include "compiler/onnx/operators/ml/ml.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

/// The value of the key that each element of x equals, or else the node's default.
Value translate(const OnnxNode& node, Builder& b, const Tensor& keys, const Tensor& values) {
  const ElementType element = values.type();
  Value fallback;
  if (node.has("default_tensor")) {
    fallback = constant(b, node.tensor("default_tensor"));
  } else if (element == String) {
    fallback = stringScalar(b, node.word("default_string", "_Unused"));
  } else {
    fallback = isFloat(element) ? scalar(b, node.real("default_float", -0.0), element)
                                : dimScalar(b, node.integer("default_int64", -1));
  }
  const Value list = withShape(b, constant(b, values), "the list of values", {keys.count()});
  // A gather counts -1 from the end.
  const Value results = concat(b, {list, reshape(b, cast(b, fallback, element), {1})}, 0);
  return gather(b, results, lookUp(b, node.input(0), keys), 0);
}

/// Strings become integers, and integers strings.
Value translateEitherWay(const OnnxNode& node, Builder& b, const Tensor& strings,
                         const Tensor& integers) {
  return isString(node.input(0)) ? translate(node, b, strings, integers)
                                 : translate(node, b, integers, strings);
}

/// The keys or the values, in whichever attribute they are.
Tensor tableOf(const OnnxNode& node, std::string_view side) {
  if (const std::string name = text("{}_tensor", side); node.has(name)) {
    const Tensor table = node.tensor(name);
    return table.reshaped({table.count()});
  }
  if (const std::string name = text("{}_floats", side); !node.reals(name).empty()) {
    const std::vector<double> numbers = node.reals(name);
    return Tensor::fromDoubles(Float32, {std::ssize(numbers)}, numbers);
  }
  return keysOf(node, text("{}_int64s", side), text("{}_strings", side));
}

Value importLabelEncoder(const OnnxNode& node, Builder& b) {
  if (node.opset() >= 2 || !node.has("classes_strings")) {
    return translate(node, b, tableOf(node, "keys"), tableOf(node, "values"));
  }
  const Tensor classes = stringVector(node.words("classes_strings"));
  Extents positions(classes.count());
  std::iota(positions.begin(), positions.end(), 0);
  return translateEitherWay(node, b, classes,
                            Tensor::fromIntegers(Int64, classes.shape(), positions));
}

Value importCategoryMapper(const OnnxNode& node, Builder& b) {
  const Extents integers = node.integers("cats_int64s");
  return translateEitherWay(node, b, stringVector(node.words("cats_strings")),
                            Tensor::fromIntegers(Int64, {std::ssize(integers)}, integers));
}

Value importOneHotEncoder(const OnnxNode& node, Builder& b) {
  const Tensor categories = keysOf(node, "cats_int64s", "cats_strings");
  const Value x = isString(node.input(0)) ? node.input(0) : cast(b, node.input(0), Int64);
  const Value place = lookUp(b, x, categories, !node.flag("zeros", true));
  return equals({b, unsqueeze(b, place, x.rank())}, iota(b, categories.count())).as(Float32);
}

/// One row, with each value at its place. One at place `width`, or at -1, is dropped.
Value spreadIntoRow(Builder& b, Value values, Value places, int64_t width, Value filler) {
  const Value row = scatterElements(b, broadcastTo(b, filler, {width + 1}), places, values, 0,
                                    ScatterMode::Replace);
  return withRank(b, sliceAxis(b, row, 0, 0, width), 2);
}

Value importDictVectorizer(const OnnxNode& node, Builder& b) {
  const auto [keys, values] = entriesOf(node.call().item(0));
  const Tensor vocabulary = keysOf(node, "int64_vocabulary", "string_vocabulary");
  const Value row = spreadIntoRow(b, values, lookUp(b, keys, vocabulary), vocabulary.count(),
                                  scalarLike(b, 0, values));
  // A word that is listed twice fills both of its columns.
  return gather(b, row, lookUp(b, constant(b, vocabulary), vocabulary), 1);
}

Value importCastMap(const OnnxNode& node, Builder& b) {
  const auto element = node.choice<ElementType>(
      "cast_to", {{"TO_FLOAT", Float32}, {"TO_STRING", String}, {"TO_INT64", Int64}});
  const auto converted = [&](Value x) {
    return isString(x) || element == String ? convertStrings(b, x, element) : cast(b, x, element);
  };
  const auto [keys, values] = entriesOf(node.call().item(0));
  TypeRule::requireElement(keys, Int64);
  if (node.choiceIndex("map_form", {"DENSE", "SPARSE"}) == 0) {
    const Value order = uniqueRows(b, unsqueeze(b, keys, 1), true).front();
    return withRank(b, gather(b, converted(values), order, 0), 2);
  }
  const int64_t width = node.integer("max_map", 1);
  if (width < 0 || width >= kMaxExtent) fail("its max_map is {}", width);
  const Value places = checkedIndices(atMost({b, keys}, dimScalar(b, width)), width + 1);
  return spreadIntoRow(b, converted(values), places, width, converted(dimScalar(b, 0)));
}

}  // namespace

OperatorTable mlEncoderOperators() {
  return {
      {kMlDomain, "CastMap", importCastMap},
      {kMlDomain, "CategoryMapper", importCategoryMapper},
      {kMlDomain, "DictVectorizer", importDictVectorizer},
      {kMlDomain, "LabelEncoder", importLabelEncoder},
      {kMlDomain, "OneHotEncoder", importOneHotEncoder},
  };
}

}  // namespace rlx::compiler
