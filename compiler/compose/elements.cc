#include "compiler/compose/elements.h"

#include <algorithm>
#include <optional>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// The most nodes that are looked through for one element.
constexpr int kMaxSteps = 64;

Extents extentsOf(Value x) {
  return *constantsOf(x.shape());
}

Extents coordinatesOf(const Extents& shape, int64_t position) {
  Extents coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return coordinates;
}

/// An axis of extent 1 is repeated.
int64_t positionOf(const Extents& shape, const Extents& coordinates) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + (shape[axis] == 1 ? 0 : coordinates[axis]);
  }
  return position;
}

class ElementFinder {
 public:
  explicit ElementFinder(Builder& b) : b_(b) {}

  Value find(Value x, int64_t position) {
    const Extents at = coordinatesOf(extentsOf(x), position);
    const Node* node = x.producer();
    const auto isFixed = [](Value operand) { return operand && constantsOf(operand.shape()); };
    if (node != nullptr && --stepsLeft_ > 0 && std::ranges::all_of(node->operands, isFixed)) {
      if (node->as<Reshape>() != nullptr) return find(node->operand(0), position);
      if (x.rank() == 0) return x;
      if (const Value found = lookThrough(*node, at)) return found;
    }
    const Shape ones(x.rank(), 1);
    return reshape(b_, b_.add(Slice{shapeOf(at), ones, ones}, {x}), {});
  }

 private:
  Value findAt(Value x, const Extents& at) { return find(x, positionOf(extentsOf(x), at)); }

  /// Null for a node whose elements can't be told apart.
  Value lookThrough(const Node& node, Extents at) {
    if (node.as<Broadcast>() != nullptr) return findAt(node.operand(0), at);
    if (const auto* transposed = node.as<Transpose>()) {
      return findAt(node.operand(0), permute(at, inverse(transposed->permutation)));
    }
    if (const auto* slice = node.as<Slice>()) {
      if (!constantsOf(slice->starts) || !constantsOf(slice->steps)) return {};
      for (size_t axis = 0; axis < at.size(); ++axis) {
        at[axis] = (slice->starts[axis] + slice->steps[axis] * at[axis]).constant();
      }
      return findAt(node.operand(0), at);
    }
    if (const auto* joined = node.as<Concat>()) {
      for (const Value part : node.operands) {
        const int64_t extent = part.dim(joined->axis).constant();
        if (at[joined->axis] < extent) return findAt(part, at);
        at[joined->axis] -= extent;
      }
    }
    // The whole of a function that may fail must still run.
    if (node.as<Elementwise>() == nullptr || node.op.mayFail(node)) return {};
    Values operands;
    for (const Value operand : node.operands) operands.push_back(findAt(operand, at));
    return b_.add(node.op, operands);
  }

  Builder& b_;
  int stepsLeft_ = kMaxSteps;
};

}  // namespace

Value elementAt(Builder& b, Value x, int64_t position) {
  return ElementFinder(b).find(x, position);
}

Values elementsOf(Builder& b, Value x) {
  Values elements;
  for (int64_t position = 0; position < x.count().constant(); ++position) {
    elements.push_back(elementAt(b, x, position));
  }
  return elements;
}

}  // namespace rlx::compiler
