// The gradients that a backward sweep has gathered so far.
#pragma once

#include <unordered_map>

#include "compiler/gradients/activity.h"
#include "compiler/ir/builder.h"

namespace rlx::compiler::gradients {

/// For values of the old graph, the sums in the new graph of what their users have passed back. A
/// sum has its value's shape and compute type, so that float16 gradients add up in float32.
class Sums {
 public:
  Sums(Builder& b, const Activity& activity) : b_(b), activity_(activity) {}

  /// Null where nothing has been passed back.
  Value find(Value old) const;
  /// Zeros where nothing has been passed back.
  Value of(Value old) const;
  Values of(const Values& old) const;

  /// These do nothing for a value that isn't active. A gradient is reshaped if its extents are
  /// written differently.
  void add(Value old, Value gradient);
  void set(Value old, Value sum);
  void set(const Values& old, std::span<const Value> sums);

 private:
  Builder& b_;
  const Activity& activity_;
  std::unordered_map<uint32_t, Value> sums_;
};

/// A tensor of the shape and element type of `like`, with `number` everywhere.
Value filledLike(Builder& b, double number, Value like);
Value filled(Builder& b, double number, const Type& type);

/// Undoes a broadcast from `shape`, also along an axis whose extent is 1 only at run time.
Value sumTo(Builder& b, Value x, const Shape& shape);

}  // namespace rlx::compiler::gradients
