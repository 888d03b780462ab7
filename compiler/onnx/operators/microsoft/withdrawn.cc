// The experimental operators that ONNX withdrew at opset 10, and that ONNX Runtime still runs.
#include "compiler/compose/term.h"
#include "compiler/compose/widened_float.h"
#include "compiler/error.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/microsoft/as_standard.h"
#include "compiler/onnx/operators/microsoft/microsoft.h"

namespace rlx::compiler {
namespace {

template <Term (*kFormula)(const OnnxNode& node, Term x)>
Value importFormula(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  if (!isFloat(x.element())) fail("it takes floats, not {}", nameOf(x.element()));
  return kFormula(node, {b, widenedFloat(b, x)}).as(x.element());
}

Term affine(const OnnxNode& node, Term x) {
  return x * node.real("alpha", 1) + node.real("beta", 0);
}

Term scale(const OnnxNode& node, Term x) {
  return x * node.real("scale", 1);
}

template <Function kFunction>
Term stretched(const OnnxNode& node, Term x) {
  return (x * node.real("beta")).apply(kFunction) * node.real("alpha");
}

Term scaleImage(const OnnxNode& node, Term x) {
  Builder& b = x.builder();
  if (x.value().rank() != 4) fail("it takes rank 4, not {}", x.value().type().text());
  const std::vector<double> biases = node.reals("bias");
  if (biases.empty()) return scale(node, x);
  const int64_t count = std::ssize(biases);
  b.require(isEqual(x.value().dim(1), count), "it has {} biases for {} channels",
            {count, x.value().dim(1)});
  return scale(node, x) + constant(b, Tensor::fromDoubles(x.element(), {count, 1, 1}, biases));
}

Value importCrop(const OnnxNode& node, Builder& b) {
  Value x = node.input(0);
  if (x.rank() != 4) fail("it takes rank 4, not {}", x.type().text());
  const std::vector<int64_t> border = node.integers("border");
  const std::vector<int64_t> size = node.integers("scale");
  if (border.size() != 4 || (!size.empty() && size.size() != 2)) {
    fail(
        "it needs a border of left, top, right and bottom, and may have a scale of height and "
        "width");
  }
  for (const int axis : {2, 3}) {
    const Dim start = border[3 - axis];
    const Dim extent = size.empty() ? x.dim(axis) - start - border[5 - axis] : size[axis - 2];
    b.require(
        both(both(isAtMost(0, start), isAtMost(0, extent)), isAtMost(start + extent, x.dim(axis))),
        "{} positions from {} on can't be cropped from {}", {extent, start, x.dim(axis)});
    x = sliceAxis(b, x, axis, start, maxOf(extent, 0));
  }
  return x;
}

Value importDynamicSlice(const OnnxNode& node, Builder& b) {
  return importAs(node, b, "Slice",
                  {node.input(0), node.input(1), node.input(2), node.optionalInput(3)});
}

}  // namespace

OperatorTable withdrawnOperators() {
  return {
      {kOnnxDomain, "Affine", importFormula<affine>},
      {kOnnxDomain, "Crop", importCrop},
      {kOnnxDomain, "DynamicSlice", importDynamicSlice},
      {kOnnxDomain, "ImageScaler", importFormula<scaleImage>},
      {kOnnxDomain, "ParametricSoftplus", importFormula<stretched<Function::Softplus>>},
      {kOnnxDomain, "Scale", importFormula<scale>},
      {kOnnxDomain, "ScaledTanh", importFormula<stretched<Function::Tanh>>},
  };
}

}  // namespace rlx::compiler
