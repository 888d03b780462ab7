// What a primitive does to the axes of its operands. Each says it once, in its `axes`, and
// transposing, batching, padding and the passes that follow moved elements are derived from that.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/value.h"

namespace rlx::compiler {

/// Axis `i` of a transposed tensor is axis `permutation[i]` of its source.
using Permutation = std::vector<int>;

enum class AxisRole : uint8_t {
  Fixed,    ///< The results depend on its length or its order. This is what goes unsaid.
  Kept,     ///< Each position is treated alone and alike, and gives that position of the results.
  Reduced,  ///< Positions are combined, and more of them at the end change nothing; see `identity`.
};

struct OperandAxis {
  AxisRole role = AxisRole::Fixed;
  int resultAxis = -1;  ///< Of a kept axis.
  /// Of a reduced axis: what added positions must hold. Empty where they may hold anything.
  std::optional<double> identity;
};

struct OperandAxes {
  std::vector<OperandAxis> axes;
  bool isMoved = false;     ///< Its elements are only copied to the result.
  bool isRepeated = false;  ///< A kept axis of extent 1 is repeated to the result's extent.
  bool isShared = false;    ///< The whole of it serves every position of the other operands.
};

class Axes {
 public:
  /// What has become of the operands, for the attributes to follow. At most one of these is set.
  struct Change {
    /// They were transposes by this, and are now the sources of those.
    const Permutation* untransposed = nullptr;
    /// They have a new first axis of this extent.
    std::optional<Dim> newAxis;
  };

  Axes(Values operands, Change change);

  // For passes.

  const OperandAxes& of(size_t operand) const { return described_[operand]; }
  /// Whether operands and results have one rank, and may all be transposed alike.
  bool isAligned() const { return isAligned_; }
  /// Whether a new first axis on the operands that aren't shared is kept as the results' first.
  bool takesNewAxis() const { return takesNewAxis_; }

  // For primitives. An operand that is absent has no axes, and what is said of it is passed over.

  Value operand(size_t index) const {
    return index < operands_.size() ? operands_[index] : Value();
  }
  size_t operandCount() const { return operands_.size(); }

  /// The primitive is aligned and takes a new axis, and every axis is kept unless it says more.
  void keepAll();
  /// The primitive is aligned, but every result element depends on every position.
  void alignOnly() { isAligned_ = true; }
  void allowNewAxis() { takesNewAxis_ = true; }

  void keep(size_t operand, int axis, int resultAxis);
  /// The first `count` axes stay where they are.
  void keepLeading(size_t operand, int count);
  void reduce(size_t operand, int axis, std::optional<double> identity);
  /// In every operand.
  void fix(int axis);

  void move(size_t operand);
  void moveAll();
  void repeat(size_t operand);
  void repeatAll();
  /// Its axes are all fixed.
  void share(size_t operand);

  // A primitive that is aligned or takes a new axis ends by handing over each attribute that
  // numbers axes. These rewrite it for the Change.

  void followNumber(int& axis) const;
  void followAscending(std::vector<int>& axes) const;
  /// `untouched` is the entry of an axis that the primitive leaves as it is.
  void followList(Shape& entries, Dim untouched) const;
  void followExtents(Shape& shape) const;
  /// Of a primitive that is not aligned.
  void followOrder(Permutation& order) const;

 private:
  Values operands_;
  Change change_;
  std::vector<OperandAxes> described_;
  bool isAligned_ = false;
  bool takesNewAxis_ = false;
};

}  // namespace rlx::compiler
