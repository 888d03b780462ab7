// Gradients of gathers, scatters and TopK.
#include "compiler/ir/ops/indexing.h"

#include "compiler/gradients/rules.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::gradients {
namespace {

/// The elements of a tensor that some indices pick, as tuples or along an axis.
class Places {
 public:
  static Places ofTuples(Builder& b, Value indices, int batchAxes) {
    return {b, indices, true, batchAxes};
  }
  static Places ofElements(Builder& b, Value indices, int axis) {
    return {b, indices, false, axis};
  }

  Value read(Value x) const {
    return areTuples_ ? gatherTuples(*b_, x, indices_, axis_)
                      : gatherElements(*b_, x, indices_, axis_);
  }
  Value update(Value x, Value updates, ScatterMode mode) const {
    return areTuples_ ? scatterTuples(*b_, x, indices_, updates, mode, axis_)
                      : scatterElements(*b_, x, indices_, updates, axis_, mode);
  }

 private:
  Places(Builder& b, Value indices, bool areTuples, int axis)
      : b_(&b), indices_(indices), areTuples_(areTuples), axis_(axis) {}

  Builder* b_;
  Value indices_;
  bool areTuples_;
  int axis_;
};

void reverseRead(Step& step, const Places& places) {
  step.setSum(0, places.update(step.sum(0), step.gradient(), ScatterMode::Add));
}

/// Of several updates to one place only the last counts. Scattering their numbers tells which.
void reverseReplace(Step& step, const Places& places) {
  Builder& b = step.builder();
  const Value updates = step.operand(2);
  const Value gradient = step.gradient();
  const Value numbers = reshape(b, iota(b, updates.count()), updates.shape());
  const Value unset = filled(b, 0, {ElementType::Int64, gradient.shape()});
  const Value survivors = places.read(places.update(unset, numbers, ScatterMode::Replace));
  step.pass(2, onlyWhere(b, equal(b, survivors, numbers), places.read(gradient)));
  step.pass(0, places.update(gradient, filledLike(b, 0, updates), ScatterMode::Replace));
}

/// For each place, how many of the flags of its element and its updates are set.
Value countAt(Builder& b, const Places& places, Value ofElements, Value ofUpdates) {
  return places.update(cast(b, ofElements, ElementType::Int64),
                       cast(b, ofUpdates, ElementType::Int64), ScatterMode::Add);
}

void reverseMultiply(Step& step, const Places& places) {
  Builder& b = step.builder();
  const Value x = step.operand(0);
  const Value updates = step.operand(2);
  const Value nonZero =
      places.update(withoutZeros(b, x), withoutZeros(b, updates), ScatterMode::Multiply);
  const Value weighted = multiply(b, step.gradient(), nonZero);
  const Value zeros = countAt(b, places, isZero(b, x), isZero(b, updates));
  step.pass(0, productOfOthers(b, x, weighted, zeros));
  step.pass(2, productOfOthers(b, updates, places.read(weighted), places.read(zeros)));
}

/// All that equal a place's result share its gradient.
void reverseExtreme(Step& step, const Places& places) {
  Builder& b = step.builder();
  const Value result = step.result();
  const Value elementWins = equal(b, step.operand(0), result);
  const Value updateWins = equal(b, step.operand(2), places.read(result));
  const Value winners = cast(b, countAt(b, places, elementWins, updateWins), result.element());
  const Value share = divide(b, step.gradient(), winners);
  step.pass(0, onlyWhere(b, elementWins, share));
  step.pass(2, onlyWhere(b, updateWins, places.read(share)));
}

void reverseScatter(Step& step, const Places& places, ScatterMode mode) {
  switch (mode) {
    case ScatterMode::Replace: reverseReplace(step, places); break;
    case ScatterMode::Multiply: reverseMultiply(step, places); break;
    case ScatterMode::Min:
    case ScatterMode::Max: reverseExtreme(step, places); break;
    case ScatterMode::Add:
      step.pass(2, places.read(step.gradient()));
      step.pass(0, step.gradient());
      break;
  }
}

}  // namespace

Value addAtIndices(Builder& b, Value base, Value indices, Value updates, int axis) {
  // The axes before `axis` become a batch, all of whose entries have the same indices.
  const std::span<const Dim> shape = base.shape();
  const Dim outer = product(shape.first(axis));
  const Dim inner = product(shape.subspan(axis + 1));
  const Dim count = indices.count();
  const Value tuples = broadcastTo(b, reshape(b, indices, {1, count, 1}), {outer, count, 1});
  const Value sum = scatterTuples(b, reshape(b, base, {outer, shape[axis], inner}), tuples,
                                  reshape(b, updates, {outer, count, inner}), ScatterMode::Add, 1);
  return reshape(b, sum, base.shape());
}

void reversePrimitive(Step& step, const Gather& op) {
  step.setSum(0,
              addAtIndices(step.builder(), step.sum(0), step.operand(1), step.gradient(), op.axis));
}

void reversePrimitive(Step& step, const GatherTuples& op) {
  reverseRead(step, Places::ofTuples(step.builder(), step.operand(1), op.batchAxes));
}

void reversePrimitive(Step& step, const GatherElements& op) {
  reverseRead(step, Places::ofElements(step.builder(), step.operand(1), op.axis));
}

void reversePrimitive(Step& step, const TopK& op) {
  reverseRead(step, Places::ofElements(step.builder(), step.result(1), op.axis));
}

void reversePrimitive(Step& step, const ScatterTuples& op) {
  reverseScatter(step, Places::ofTuples(step.builder(), step.operand(1), op.batchAxes), op.mode);
}

void reversePrimitive(Step& step, const ScatterElements& op) {
  reverseScatter(step, Places::ofElements(step.builder(), step.operand(1), op.axis), op.mode);
}

}  // namespace rlx::compiler::gradients
