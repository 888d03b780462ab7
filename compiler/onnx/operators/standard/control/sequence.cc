// Operators on sequences of tensors.
#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/graph/item_loop.h"
#include "compiler/onnx/graph/node_call.h"
#include "compiler/onnx/operators/standard/slicing.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// A longer sequence is not made a list, even where its length is known.
constexpr int64_t kMaxListLength = 256;

const Sequence& sequenceOf(const OnnxNode& node) {
  return node.call().item(0).sequence();
}

/// Counted from the front. `mayBeEnd` allows the position after the last tensor.
Dim positionIn(Builder& b, const Sequence& sequence, Dim given, bool mayBeEnd) {
  const Dim length = lengthOf(sequence);
  const Dim last = mayBeEnd ? length : length - 1;
  b.require(both(isAtMost(-length, given), isAtMost(given, last)),
            "position {} is outside a sequence of length {}", {given, length});
  const Dim position = select(isLess(given, 0), given + length, given);
  return isReadAtRunTime(given) ? clamp(position, 0, maxOf(last, 0)) : position;
}

bool isShortList(Dim length) {
  return length.isConstant() && length.constant() <= kMaxListLength;
}

/// The sequences whose tensors `produce` gives for each position below `length`.
Items generateSequences(Builder& b, Dim length, const std::function<Values(Dim)>& produce) {
  // The element types are needed first, and only the body knows them.
  Items sequences;
  b.buildRegion({}, [&](const Values& /*parameters*/) {
    for (const Value tensor : produce(b.newSymbol())) {
      sequences.emplace_back(ListSequence{tensor.element()});
    }
    return Values();
  });
  const auto extend = [&](Items items, Dim position) {
    const Values tensors = produce(position);
    for (size_t index = 0; index < items.size(); ++index) {
      items[index] = appended(b, items[index].sequence(), tensors[index]);
    }
    return items;
  };
  return buildItemLoop(
             b, length, false, sequences,
             [&](Value trip, const Items& carries) {
               return LoopResults{extend(carries, clamp(readDims(b, trip).front(), 0, kMaxExtent))};
             })
      .carries;
}

Items importSequenceEmpty(const OnnxNode& node, Builder& /*b*/) {
  return {Sequence(ListSequence{node.elementType("dtype", ElementType::Float32)})};
}

Items importSequenceConstruct(const OnnxNode& node, Builder& /*b*/) {
  const ListSequence list{node.input(0).element(), node.inputs()};
  for (const Value tensor : list.tensors) TypeRule::requireElement(tensor, list.element);
  return {Sequence(list)};
}

Value importSequenceLength(const OnnxNode& node, Builder& b) {
  return dimScalar(b, lengthOf(sequenceOf(node)));
}

Value importSequenceAt(const OnnxNode& node, Builder& b) {
  const Sequence& sequence = sequenceOf(node);
  return tensorAt(b, sequence, positionIn(b, sequence, inputDim(node, b, 1), false));
}

Items importSequenceInsert(const OnnxNode& node, Builder& b) {
  const Sequence& sequence = sequenceOf(node);
  if (!node.hasInput(2)) return {appended(b, sequence, node.input(1))};
  return {
      inserted(b, sequence, positionIn(b, sequence, inputDim(node, b, 2), true), node.input(1))};
}

Items importSequenceErase(const OnnxNode& node, Builder& b) {
  const Sequence& sequence = sequenceOf(node);
  const Dim given = node.hasInput(1) ? inputDim(node, b, 1) : -1;
  return {erased(b, sequence, positionIn(b, sequence, given, false))};
}

Value importConcatFromSequence(const OnnxNode& node, Builder& b) {
  const bool isNewAxis = node.flag("new_axis");
  b.require(isLess(0, lengthOf(sequenceOf(node))),
            "the sequence is empty, so there is nothing to join");
  const int rank = rankOf(sequenceOf(node)) + (isNewAxis ? 1 : 0);
  return concatenated(b, sequenceOf(node), node.axis("axis", {}, rank), isNewAxis);
}

/// Into parts of `size`, of which the last may be smaller.
Item splitEvenly(Builder& b, Value x, int axis, Dim size) {
  b.require(isLess(0, size), "the size of a part is {}, but must be positive", {size});
  size = clamp(size, 1, kMaxExtent);
  const Dim extent = x.dim(axis);
  const Dim length = ceilDivide(extent, size);
  const auto partAt = [&](Dim position) {
    return Values{sliceAxis(b, x, axis, position * size, clamp(extent - position * size, 0, size))};
  };
  if (isShortList(length)) {
    ListSequence list{x.element()};
    for (int64_t part = 0; part < length.constant(); ++part)
      list.tensors.push_back(partAt(part)[0]);
    return Sequence(list);
  }
  if (modulo(extent, size) != 0) return generateSequences(b, length, partAt).front();
  Shape shape = x.shape();
  shape[axis] = size;
  shape.insert(shape.begin() + axis, length);
  return Sequence(StackedSequence{moveAxis(b, reshape(b, x, shape), axis, 0)});
}

/// Into parts whose number and sizes only a run knows.
Item splitBySizes(Builder& b, Value x, int axis, Value sizes) {
  const Items carries = {dimScalar(b, 0), Sequence(ListSequence{x.element()})};
  const auto takePart = [&](Value trip, const Items& now) {
    const Dim start = asExtent(b, readDims(b, now[0].tensor()).front());
    const Dim size = asExtent(b, readDims(b, gather(b, sizes, trip, 0)).front());
    b.require(isAtMost(start + size, x.dim(axis)), "the parts add up to more than the extent {}",
              {x.dim(axis)});
    const Value part = sliceAxis(b, x, axis, start, size);
    return LoopResults{{dimScalar(b, start + size), appended(b, now[1].sequence(), part)}};
  };
  const Items results = buildItemLoop(b, sizes.dim(0), false, carries, takePart).carries;
  const Dim total = readDims(b, results[0].tensor()).front();
  b.require(isEqual(total, x.dim(axis)), "the parts add up to {}, but the axis has extent {}",
            {total, x.dim(axis)});
  return results[1];
}

Items importSplitToSequence(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", 0);
  const bool keepsAxis = node.flag("keepdims", true);
  if (!node.hasInput(1) && !keepsAxis) return {Sequence(StackedSequence{moveAxis(b, x, axis, 0)})};
  if (!node.hasInput(1)) return {splitEvenly(b, x, axis, 1)};
  const Value sizes = node.input(1);
  if (sizes.rank() == 0) return {splitEvenly(b, x, axis, inputDim(node, b, 1))};
  if (sizes.rank() != 1) fail("its sizes are {}, not a scalar or a list", sizes.type().text());
  if (!isShortList(sizes.count())) return {splitBySizes(b, x, axis, sizes)};
  return {Sequence(ListSequence{x.element(), splitAxis(b, x, axis, readDims(b, sizes))})};
}

Items importSequenceMap(const OnnxNode& node, Builder& b) {
  NodeCall& call = node.call();
  const Dim length = lengthOf(sequenceOf(node));
  for (size_t index = 1; index < node.inputCount(); ++index) {
    if (call.item(index).isTensor()) continue;
    const Dim other = lengthOf(call.item(index).sequence());
    b.require(isEqual(other, length), "its sequences have the lengths {} and {}", {length, other});
  }
  const auto mapAt = [&](Dim position) {
    Items arguments;
    for (const Item& input : call.inputs) {
      arguments.emplace_back(input.isTensor() ? input.tensor()
                                              : tensorAt(b, input.sequence(), position));
    }
    Values tensors;
    const int64_t instance = position.isConstant() ? position.constant() : 0;
    for (const Item& result : call.importGraph("body", 0, arguments, instance)) {
      tensors.push_back(result.tensor());
    }
    return tensors;
  };
  if (!isShortList(length) || length == 0) return generateSequences(b, length, mapAt);

  Items sequences;
  for (int64_t position = 0; position < length.constant(); ++position) {
    const Values tensors = mapAt(position);
    for (size_t index = 0; index < tensors.size(); ++index) {
      if (position == 0) sequences.emplace_back(ListSequence{tensors[index].element()});
      sequences[index] = appended(b, sequences[index].sequence(), tensors[index]);
    }
  }
  return sequences;
}

}  // namespace

OperatorTable sequenceOperators() {
  return {
      {kOnnxDomain, "ConcatFromSequence", importConcatFromSequence},
      {kOnnxDomain, "SequenceAt", importSequenceAt},
      {kOnnxDomain, "SequenceConstruct", importSequenceConstruct},
      {kOnnxDomain, "SequenceEmpty", importSequenceEmpty},
      {kOnnxDomain, "SequenceErase", importSequenceErase},
      {kOnnxDomain, "SequenceInsert", importSequenceInsert},
      {kOnnxDomain, "SequenceLength", importSequenceLength},
      {kOnnxDomain, "SequenceMap", importSequenceMap},
      {kOnnxDomain, "SplitToSequence", importSplitToSequence},
  };
}

}  // namespace rlx::compiler
