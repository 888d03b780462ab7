// The functions of real, integer and complex elements that ONNX lacks.
#include "compiler/compose/complex_axis.h"
#include "compiler/compose/widened_float.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

template <Function kFunction>
Value importFunction(const OnnxNode& node, Builder& b) {
  Values operands;
  for (int index = 0; index < traitsOf(kFunction).arity; ++index) {
    operands.push_back(node.input(index));
  }
  return applyFunction(b, kFunction, operands);
}

Value importRsqrt(const OnnxNode& node, Builder& b) {
  const Value root = applyFunction(b, Function::Sqrt, {widenedFloat(b, node.input(0))});
  return cast(b, divide(b, scalarLike(b, 1, root), root), node.input(0).element());
}

/// Each keeps the last axis, with extent 1.
struct ComplexParts {
  Value real;
  Value imaginary;
};

ComplexParts partsOf(Builder& b, Value z) {
  z = widenedFloat(b, asComplex(b, z));
  return {sliceAxis(b, z, -1, 0, 1), sliceAxis(b, z, -1, 1, 1)};
}

Value joined(Builder& b, ComplexParts parts, ElementType element) {
  return concat(b, {cast(b, parts.real, element), cast(b, parts.imaginary, element)}, -1);
}

Value importComplexMultiply(const OnnxNode& node, Builder& b) {
  TypeRule::requireElement(node.input(1), node.input(0).element());
  const ComplexParts x = partsOf(b, node.input(0));
  const ComplexParts y = partsOf(b, node.input(1));
  const Value real =
      subtract(b, multiply(b, x.real, y.real), multiply(b, x.imaginary, y.imaginary));
  const Value imaginary =
      add(b, multiply(b, x.real, y.imaginary), multiply(b, x.imaginary, y.real));
  return joined(b, {real, imaginary}, node.input(0).element());
}

Value importComplexConjugate(const OnnxNode& node, Builder& b) {
  const ComplexParts z = partsOf(b, node.input(0));
  return joined(b, {z.real, applyFunction(b, Function::Negate, {z.imaginary})},
                node.input(0).element());
}

Value importComplexAbs(const OnnxNode& node, Builder& b) {
  const ComplexParts z = partsOf(b, node.input(0));
  const Value size = applyFunction(b, Function::Hypot, {z.real, z.imaginary});
  return squeeze(b, cast(b, size, node.input(0).element()), -1);
}

}  // namespace

OperatorTable numericOperators() {
  return {
      {kRlxDomain, "Atan2", importFunction<Function::Atan2>},
      {kRlxDomain, "Cbrt", importFunction<Function::Cbrt>},
      {kRlxDomain, "ComplexAbs", importComplexAbs},
      {kRlxDomain, "ComplexConjugate", importComplexConjugate},
      {kRlxDomain, "ComplexMultiply", importComplexMultiply},
      {kRlxDomain, "CountLeadingZeros", importFunction<Function::LeadingZeros>},
      {kRlxDomain, "ErfInv", importFunction<Function::ErfInv>},
      {kRlxDomain, "Erfc", importFunction<Function::Erfc>},
      {kRlxDomain, "Expm1", importFunction<Function::Expm1>},
      {kRlxDomain, "Fma", importFunction<Function::Fma>},
      {kRlxDomain, "Log1p", importFunction<Function::Log1p>},
      {kRlxDomain, "PopulationCount", importFunction<Function::PopulationCount>},
      {kRlxDomain, "Rsqrt", importRsqrt},
      {kRlxDomain, "ShiftRightArithmetic", importFunction<Function::ShiftRightArithmetic>},
  };
}

}  // namespace rlx::compiler
