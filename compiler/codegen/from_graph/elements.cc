// Nodes that make each element by itself.
#include "compiler/codegen/from_graph/pieces.h"
#include "compiler/codegen/from_graph/translator.h"
#include "compiler/codegen/nest/scalar_rules.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/storage.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/program_builder.h"

namespace rlx::compiler::codegen {
namespace {

Expression expressionOf(KernelWriter& writer, const Node& node, const Program& program,
                        const Shape& shape, const std::vector<Array>& operands) {
  const auto work = [&writer, &node, program](const Refs& inputs) {
    writer.setOrigin(*node.origin);
    return evaluate(writer, program, inputs);
  };
  Expression expression = combine(writer, shape, operands, costOf(program), work);
  for (const Instruction& instruction : program.instructions) {
    const ElementType held =
        isFloat(instruction.type) ? computeTypeOf(instruction.type) : instruction.type;
    expression.widestBytes = std::max(expression.widestBytes, elementSize(held));
  }
  return expression;
}

Array within(KernelWriter& writer, Array array, const Piece& piece) {
  for (int axis = 0; axis < array.rank(); ++axis) {
    array = sliced(writer, array, axis, piece.starts[axis], piece.extents[axis]);
  }
  return array;
}

Array pieceOfOperand(Translator& translator, Value operand, const Shape& shape, Piece piece) {
  KernelWriter& writer = translator.writer();
  if (!translator.isDissolved(operand)) {
    return within(writer, broadcast(writer, translator.arrayOf(operand), shape), piece);
  }
  const int axis = producedBy<Concat>(operand)->axis;
  auto part = operand.producer()->operands.begin();
  for (; piece.starts[axis] >= part->dim(axis).constant(); ++part) {
    piece.starts[axis] -= part->dim(axis).constant();
  }
  return within(writer, translator.arrayOf(*part), piece);
}

void translateProgram(Translator& translator, const Node& node) {
  KernelWriter& writer = translator.writer();
  const Shape& shape = node.result().shape();
  ProgramBuilder builder;
  builder.add(node);
  const auto [program, operands] = builder.finish(node.results);
  Values joined = operands;
  std::erase_if(joined, [&](Value operand) { return !translator.isDissolved(operand); });
  if (joined.empty()) {
    std::vector<Array> arrays;
    for (const Value operand : operands) arrays.push_back(translator.arrayOf(operand));
    return translator.defineLazily(node.results,
                                   expressionOf(writer, node, program, shape, arrays));
  }
  std::vector<Array> results;
  for (const Value result : node.results) results.push_back(translator.fresh(result));
  for (const Piece& piece : piecesOf(shape, joined)) {
    std::vector<Array> arrays;
    for (const Value operand : operands)
      arrays.push_back(pieceOfOperand(translator, operand, shape, piece));
    std::vector<Array> targets = results;
    for (Array& target : targets) target = within(writer, target, piece);
    const Shape extents = shapeOf(piece.extents);
    assign(writer, {extents}, targets, expressionOf(writer, node, program, extents, arrays));
  }
}

void translateDims(Translator& translator, const Node& node, const DimValues& op) {
  KernelWriter& writer = translator.writer();
  const Array target = translator.temporary(op.element, {node.result().shape()});
  for (int64_t position = 0; position < std::ssize(op.values); ++position) {
    const Ref value = castTo(writer.size(op.values[position]), op.element);
    store(*target.storage, {writer.index(position), writer.index(0)}, value);
  }
  translator.define(node.result(), target);
}

void translateCheck(KernelWriter& writer, const Requirement& requirement) {
  Refs numbers;
  for (const Dim argument : requirement.arguments) numbers.push_back(writer.size(argument));
  writer.faultIf(equals(writer.size(requirement.condition), 0), requirement.message, numbers);
}

}  // namespace

bool translateElements(Translator& translator, const Node& node) {
  KernelWriter& writer = translator.writer();
  if (isElementwise(node)) {
    translateProgram(translator, node);
  } else if (node.as<Iota>() != nullptr) {
    translator.define(node.result(), positionArray(writer, node.result().shape(), 0));
  } else if (const auto* dims = node.as<DimValues>()) {
    translateDims(translator, node, *dims);
  } else if (const auto* check = node.as<Check>()) {
    translateCheck(writer, check->requirement);
  } else if (node.as<Unfilled>() != nullptr) {
    translator.fresh(node.result());
  } else if (const auto* random = node.as<Random>()) {
    const Array draws = translator.temporary(random->type.element, {random->type.shape});
    writer.draw(*random, draws.storage->address, node.result().count());
    translator.define(node.result(), draws);
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler::codegen
