// Views, and tensors that are put together from blocks.
#include "compiler/codegen/from_graph/translator.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::codegen {
namespace {

Array reshapedOperand(Translator& translator, const Node& node) {
  const Value x = node.operand(0);
  const Array source = translator.arrayOf(x);
  const Domain domain = translator.domainOf(node.result());
  if (std::optional<Array> view = reshaped(source, domain.shape)) return *view;
  Domain sourceDomain = {x.shape()};
  for (int axis = 0; axis < x.rank() && domain.itemAxis >= 0; ++axis) {
    if (x.dim(axis) != 1 && product(std::span(x.shape()).first(axis)) ==
                                product(std::span(domain.shape).first(domain.itemAxis))) {
      sourceDomain.itemAxis = axis;
    }
  }
  return translator.denseAt(translator.evaluated(source, sourceDomain).storage->address,
                            x.element(), domain);
}

Array viewOf(Translator& translator, const Node& node) {
  KernelWriter& writer = translator.writer();
  const Type& type = node.result().type();
  if (node.as<Reshape>() != nullptr) return reshapedOperand(translator, node);
  Array x = translator.arrayOf(node.operand(0));
  if (const auto* op = node.as<Transpose>()) return rearranged(x, op->permutation);
  if (node.as<Broadcast>() != nullptr) return broadcast(writer, x, type.shape);
  if (const auto* op = node.as<Slice>()) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      x = sliced(writer, x, axis, writer.size(op->starts[axis]), type.shape[axis], op->steps[axis]);
    }
    return x;
  }
  return mapped(writer, type, {x}, 0,
                [element = type.element](const Refs& bits) { return bitcast(bits[0], element); });
}

Array dynamicBlock(Translator& translator, const Node& node, Array whole, const Shape& shape) {
  KernelWriter& writer = translator.writer();
  const Values starts = startsOf(node);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (!starts[axis]) continue;
    const Ref wanted = convert(translator.scalarOf(starts[axis]), ElementType::Int64);
    const Ref last = writer.size(whole.shape[axis] - shape[axis]);
    // A branch that is predicted keeps the clamp out of a chain of dependent loads.
    const Variable start(wanted);
    const Ref bound = bitcast(last, ElementType::Uint64);
    writer.whenRarely(bitcast(wanted, ElementType::Uint64) > bound,
                      [&] { start.set(choose(wanted < 0, 0, last)); });
    whole = sliced(writer, whole, axis, start.get(), shape[axis]);
  }
  return whole;
}

/// Fills `target` with `inside` at `starts`, and around that with the same positions of `outside`.
void surround(Translator& translator, Domain domain, Array target, Array outside,
              const Array& inside, const Shape& starts) {
  KernelWriter& writer = translator.writer();
  for (int axis = 0; axis < target.rank(); ++axis) {
    const Dim end = starts[axis] + inside.shape[axis];
    for (const auto& [start, extent] :
         {std::pair(Dim(0), starts[axis]), {end, target.shape[axis] - end}}) {
      if (extent == 0) continue;
      domain.shape[axis] = extent;
      const Array border = sliced(writer, target, axis, writer.size(start), extent);
      translator.copy(domain, border, sliced(writer, outside, axis, writer.size(start), extent));
    }
    domain.shape[axis] = inside.shape[axis];
    target = sliced(writer, target, axis, writer.size(starts[axis]), inside.shape[axis]);
    outside = sliced(writer, outside, axis, writer.size(starts[axis]), inside.shape[axis]);
  }
  translator.copy(domain, target, inside);
}

void translateConcat(Translator& translator, const Node& node, int axis) {
  KernelWriter& writer = translator.writer();
  const Array whole = translator.fresh(node.result());
  Domain domain = translator.domainOf(node.result());
  Dim start = 0;
  for (const Value part : node.operands) {
    domain.shape[axis] = part.dim(axis);
    const Array target = sliced(writer, whole, axis, writer.size(start), part.dim(axis));
    translator.copy(domain, target, translator.arrayOf(part));
    start = start + part.dim(axis);
  }
}

void translateUpdate(Translator& translator, const Node& node, const Shape& starts) {
  const std::optional<Array> memory = translator.takeOver(node.operand(0));
  if (memory) translator.define(node.result(), *memory);
  const Array target = memory ? *memory : translator.fresh(node.result());
  const Array outside = translator.arrayOf(node.operand(0));
  surround(translator, translator.domainOf(node.result()), target, outside,
           translator.arrayOf(node.operand(1)), starts);
}

}  // namespace

bool translateMovement(Translator& translator, const Node& node) {
  if (isView(node)) {
    translator.define(node.result(), viewOf(translator, node));
  } else if (const auto* concat = node.as<Concat>()) {
    translateConcat(translator, node, concat->axis);
  } else if (const auto* pad = node.as<Pad>()) {
    const Array fill = repeatedArray(translator.scalarOf(node.operand(1)), node.result().shape());
    const Array target = translator.fresh(node.result());
    surround(translator, translator.domainOf(node.result()), target, fill,
             translator.arrayOf(node.operand(0)), pad->before);
  } else if (const auto* update = node.as<UpdateSlice>()) {
    translateUpdate(translator, node, update->starts);
  } else if (node.as<DynamicSlice>() != nullptr) {
    const Array whole = translator.arrayOf(node.operand(0));
    translator.define(node.result(), dynamicBlock(translator, node, whole, node.result().shape()));
  } else if (node.as<DynamicUpdateSlice>() != nullptr) {
    const Shape& shape = node.operand(1).shape();
    const Array whole = translator.updated(node.result(), node.operand(0));
    const Array block = dynamicBlock(translator, node, whole, shape);
    translator.copy({shape}, block, translator.arrayOf(node.operand(1)));
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler::codegen
