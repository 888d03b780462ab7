#include "compiler/ir/axes.h"

#include <algorithm>
#include <utility>

namespace rlx::compiler {

Axes::Axes(Values operands, Change change) : operands_(std::move(operands)), change_(change) {
  for (const Value value : operands_) {
    described_.push_back({.axes = std::vector<OperandAxis>(value ? value.rank() : 0)});
  }
}

void Axes::keepAll() {
  isAligned_ = true;
  takesNewAxis_ = true;
  for (size_t index = 0; index < operands_.size(); ++index) {
    if (operands_[index]) keepLeading(index, operands_[index].rank());
  }
}

void Axes::keep(size_t operand, int axis, int resultAxis) {
  if (this->operand(operand)) described_[operand].axes.at(axis) = {AxisRole::Kept, resultAxis};
}

void Axes::keepLeading(size_t operand, int count) {
  for (int axis = 0; axis < count; ++axis) keep(operand, axis, axis);
}

void Axes::reduce(size_t operand, int axis, std::optional<double> identity) {
  described_[operand].axes.at(axis) = {.role = AxisRole::Reduced, .identity = identity};
}

void Axes::fix(int axis) {
  for (OperandAxes& described : described_) {
    if (axis < std::ssize(described.axes)) described.axes[axis] = {};
  }
}

void Axes::move(size_t operand) {
  described_[operand].isMoved = true;
}

void Axes::moveAll() {
  for (OperandAxes& described : described_) described.isMoved = true;
}

void Axes::repeat(size_t operand) {
  described_[operand].isRepeated = true;
}

void Axes::repeatAll() {
  for (OperandAxes& described : described_) described.isRepeated = true;
}

void Axes::share(size_t operand) {
  if (operand >= described_.size()) return;
  described_[operand].isShared = true;
  std::ranges::fill(described_[operand].axes, OperandAxis());
}

void Axes::followNumber(int& axis) const {
  if (change_.untransposed != nullptr) axis = (*change_.untransposed)[axis];
  if (change_.newAxis) ++axis;
}

void Axes::followAscending(std::vector<int>& axes) const {
  for (int& axis : axes) followNumber(axis);
  std::ranges::sort(axes);
}

void Axes::followList(Shape& entries, Dim untouched) const {
  if (change_.newAxis) entries.insert(entries.begin(), untouched);
  if (change_.untransposed == nullptr) return;
  const Shape old = entries;
  for (size_t axis = 0; axis < old.size(); ++axis)
    entries[(*change_.untransposed)[axis]] = old[axis];
}

void Axes::followExtents(Shape& shape) const {
  followList(shape, change_.newAxis.value_or(1));
}

void Axes::followOrder(Permutation& order) const {
  if (!change_.newAxis) return;
  for (int& axis : order) ++axis;
  order.insert(order.begin(), 0);
}

}  // namespace rlx::compiler
