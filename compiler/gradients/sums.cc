#include "compiler/gradients/sums.h"

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::gradients {

Value Sums::find(Value old) const {
  const auto found = sums_.find(old.id());
  return found != sums_.end() ? found->second : Value();
}

Value Sums::of(Value old) const {
  const Value sum = find(old);
  return sum ? sum : filled(b_, 0, {computeTypeOf(old.element()), old.shape()});
}

Values Sums::of(const Values& old) const {
  Values sums;
  for (const Value value : old) sums.push_back(of(value));
  return sums;
}

void Sums::add(Value old, Value gradient) {
  if (!activity_.has(old)) return;
  const Value sum = find(old);
  set(old, sum ? compiler::add(b_, sum, reshape(b_, gradient, old.shape())) : gradient);
}

void Sums::set(Value old, Value sum) {
  if (!activity_.has(old)) return;
  sums_[old.id()] = reshape(b_, cast(b_, sum, computeTypeOf(old.element())), old.shape());
}

void Sums::set(const Values& old, std::span<const Value> sums) {
  for (size_t index = 0; index < old.size(); ++index) set(old[index], sums[index]);
}

Value filledLike(Builder& b, double number, Value like) {
  return filled(b, number, like.type());
}

Value filled(Builder& b, double number, const Type& type) {
  return broadcastTo(b, scalar(b, number, type.element), type.shape);
}

Value sumTo(Builder& b, Value x, const Shape& shape) {
  std::vector<int> repeated;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] == 1) repeated.push_back(axis);
  }
  if (!repeated.empty()) x = reduce(b, x, Reduction::Sum, repeated);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim wasRepeated = isEqual(shape[axis], 1);
    if (x.dim(axis) == shape[axis] || wasRepeated == 0) continue;
    // The axis becomes [repeats, extent], of which one or the other is 1 at run time.
    Shape split = x.shape();
    split[axis] = shape[axis];
    split.insert(split.begin() + axis, select(wasRepeated, x.dim(axis), 1));
    x = dropAxes(b, reduce(b, reshape(b, x, split), Reduction::Sum, {axis}), {axis});
  }
  return reshape(b, x, shape);
}

}  // namespace rlx::compiler::gradients
