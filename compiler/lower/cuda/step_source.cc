#include "compiler/lower/cuda/step_source.h"

#include <algorithm>
#include <bit>

#include "compiler/error.h"
#include "compiler/lower/cuda/program_source.h"
#include "kernels/reduction_kinds.h"
#include "runtime/thunks/program.h"

namespace rlx::compiler {
namespace {

using Fixed = StepWriter::Fixed;

/// No operand of a small loop reaches further, so the generated code can count in int.
constexpr int64_t kMostElements = int64_t{1} << 30;

std::string pointerTo(const Fixed& operand) {
  return text("(({}*)buffer{} + {}LL)", operand.type(), operand.buffer, operand.offset);
}

/// The address of its element at position `index` of `shape`, to which it broadcasts.
std::string addressIn(const Fixed& operand, const std::vector<int64_t>& shape) {
  std::string address = pointerTo(operand);
  if (operand.shape == shape && operand.isDense()) return address + " + index";
  int64_t inner = 1;
  for (size_t axis = shape.size(); axis-- > 0; inner *= shape[axis]) {
    if (operand.shape[axis] == 1) continue;
    address += text(" + index / {} % {} * {}", std::max<int64_t>(inner, 1),
                    std::max<int64_t>(shape[axis], 1), operand.strides[axis]);
  }
  return address;
}

std::string elementIn(const Fixed& operand, const std::vector<int64_t>& shape) {
  return text("*({})", addressIn(operand, shape));
}

std::string floatText(float number) {
  return text("__uint_as_float({}U)", std::bit_cast<uint32_t>(number));
}

}  // namespace

int64_t Fixed::count() const {
  int64_t elements = 1;
  for (const int64_t extent : shape) elements = std::min(elements * extent, kMostElements);
  return elements;
}

bool Fixed::isDense() const {
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;
       expected = std::min(expected * shape[axis], kMostElements)) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

std::string_view Fixed::type() const {
  return deviceTypeName(element);
}

int64_t StepWriter::constant(uint32_t expression) {
  const std::optional<int64_t> value = draft_.constant(expression);
  if (value && *value > -kMostElements && *value < kMostElements) return *value;
  succeeded_ = false;
  return 1;
}

Fixed StepWriter::fixed(const fb::Operand* operand, uint32_t skippedAxes) {
  Fixed result{operand->buffer(), static_cast<ElementType>(operand->elementType())};
  if (skippedAxes == 0) result.offset = constant(operand->offset());
  int64_t reach = 0;
  for (uint32_t axis = skippedAxes; axis < operand->shape()->size(); ++axis) {
    const int64_t extent = result.shape.emplace_back(constant(operand->shape()->Get(axis)));
    result.strides.push_back(extent > 1 ? constant(operand->strides()->Get(axis)) : 0);
    reach = std::min(reach + extent * std::abs(result.strides.back()), kMostElements);
  }
  if (result.type().empty() || result.count() == 0 ||
      std::max(reach, result.count()) >= kMostElements)
    succeeded_ = false;
  return result;
}

std::string StepWriter::eachElement(const Fixed& target, const std::string& statements,
                                    int64_t cost) {
  work_ += target.count() * std::min(cost, kMostElements);
  width_ = std::max(width_, target.count());
  return text("forEachIndex<kThreads, {}>([&](int index) {{\n{}}});\n", target.count(), statements);
}

std::string StepWriter::linesOf(const Fixed& x, int firstAxis, int endAxis) {
  std::array<int64_t, 3> extents = {1, 1, 1};
  for (int axis = 0; succeeded_ && axis < std::ssize(x.shape); ++axis) {
    extents[axis < firstAxis ? 0 : axis < endAxis ? 1 : 2] *= x.shape[axis];
  }
  width_ = std::max(width_, extents[0] * extents[2]);
  return text("SmallLines<kThreads, {}, {}, {}>", extents[0], extents[1], extents[2]);
}

std::string StepWriter::writeElementwise(const fb::Elementwise& fields) {
  const Program program = runtime::readProgram(*fields.program());
  const Fixed lanes = fixed(fields.outputs()->Get(0));
  std::string arguments;
  for (const auto* list : {fields.inputs(), fields.outputs()}) {
    for (const fb::Operand* operand : *list) {
      arguments += (arguments.empty() ? "" : ", ") + elementIn(fixed(operand), lanes.shape);
    }
  }
  return programLambda(program) + eachElement(lanes, text("compute({});\n", arguments),
                                              1 + std::ssize(program.instructions));
}

std::string StepWriter::writeMatMul(const fb::MatMul& fields) {
  Fixed a = fixed(fields.a());
  Fixed b = fixed(fields.b());
  const Fixed y = fixed(fields.y());
  if (!isFloat(y.element) || fields.layout() != fb::WeightLayout::Plain) succeeded_ = false;
  if (!succeeded_) return {};
  const size_t rowAxis = y.shape.size() - 2;
  const int64_t depth = std::exchange(a.shape.back(), 1);
  b.shape[rowAxis] = 1;
  std::string statements = text("auto sum = dot<{}, {}, {}>({}, {});\n", depth, a.strides.back(),
                                b.strides[rowAxis], addressIn(a, y.shape), addressIn(b, y.shape));
  if (const fb::Epilogue* epilogue = fields.epilogue()) {
    if (epilogue->bias() != nullptr) {
      statements += text("sum += widen({}[index % {}]);\n", pointerTo(fixed(epilogue->bias())),
                         y.shape.back());
    }
    if (epilogue->residual() != nullptr) {
      statements += text("sum += widen({});\n", elementIn(fixed(epilogue->residual()), y.shape));
    }
    statements += text("sum = minimum(maximum(sum, {}), {});\n", floatText(epilogue->lowest()),
                       floatText(epilogue->highest()));
  }
  return eachElement(
      y, statements + text("{} = convert<{}>(sum);\n", elementIn(y, y.shape), y.type()), depth);
}

std::string StepWriter::writeReduce(const fb::Reduce& fields) {
  const Fixed x = fixed(fields.x());
  const Fixed y = fixed(fields.y());
  const auto reduction = static_cast<Reduction>(fields.reduction());
  std::string_view term = "x";
  if (reduction == Reduction::SumOfSquares) term = "applyMultiply(x, x)";
  if (reduction == Reduction::SumOfAbsolutes) term = "applyAbs(x)";
  std::string_view combiner = "Add";
  if (reduction == Reduction::Product) combiner = "Multiply";
  if (reduction == Reduction::Max) combiner = "Max";
  if (reduction == Reduction::Min) combiner = "Min";
  work_ += x.count();
  const int64_t divisor = reduction == Reduction::Mean && succeeded_ ? x.count() / y.count() : 1;
  return text(
      "{}::reduce({}, {}, [](auto x) {{ return {}; }}, [](auto a, auto b) {{ return apply{}(a, b); "
      "}}, {});\n",
      linesOf(x, fields.firstAxis(), fields.endAxis()), pointerTo(x), pointerTo(y), term, combiner,
      divisor);
}

std::string StepWriter::writeGather(const fb::Gather& fields) {
  const Fixed data = fixed(fields.data());
  const Fixed indices = fixed(fields.indices());
  const Fixed result = fixed(fields.result());
  const fb::TupleIndexing& tuples = *fields.tuples();
  if (tuples.depth() != 1 || tuples.batched()) succeeded_ = false;
  work_ += result.count();
  return text("{}::gather<{}>({}, {}, {}, reporter);\n",
              linesOf(data, tuples.axis(), tuples.axis() + 1), indices.count(), pointerTo(data),
              pointerTo(indices), pointerTo(result));
}

std::string StepWriter::write(const ThunkDraft& thunk) {
  if (!thunk.hostReason.empty()) {
    succeeded_ = false;
    return {};
  }
  if (const auto* fields = draft_.fieldsOf<fb::Elementwise>(thunk))
    return writeElementwise(*fields);
  if (const auto* fields = draft_.fieldsOf<fb::MatMul>(thunk)) return writeMatMul(*fields);
  if (const auto* fields = draft_.fieldsOf<fb::Reduce>(thunk)) return writeReduce(*fields);
  if (const auto* fields = draft_.fieldsOf<fb::Gather>(thunk)) return writeGather(*fields);
  if (const auto* fields = draft_.fieldsOf<fb::Copy>(thunk)) {
    const Fixed target = fixed(fields->target());
    Fixed source = fixed(fields->source());
    source.element = target.element;
    return eachElement(
        target,
        text("{} = {};\n", elementIn(target, target.shape), elementIn(source, target.shape)), 1);
  }
  if (const auto* fields = draft_.fieldsOf<fb::ArgReduce>(thunk)) {
    const Fixed x = fixed(fields->x());
    work_ += 2 * x.count();
    return text("{}::argReduce<{}, {}>({}, {});\n", linesOf(x, fields->axis(), fields->axis() + 1),
                fields->greatest(), fields->lastIndex(), pointerTo(x),
                pointerTo(fixed(fields->indices())));
  }
  if (const auto* fields = draft_.fieldsOf<fb::Softmax>(thunk)) {
    const Fixed x = fixed(fields->x());
    work_ += 16 * x.count();
    return text("{}::softmax<{}>({}, {});\n", linesOf(x, fields->axis(), fields->axis() + 1),
                fields->logarithm(), pointerTo(x), pointerTo(fixed(fields->y())));
  }
  succeeded_ = false;
  return {};
}

}  // namespace rlx::compiler
