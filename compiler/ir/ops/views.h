// Primitives that show the elements of their operand in another arrangement. They usually cost
// nothing: lowering turns them into strides.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Shape shape;

  void fields(Fields& field) const { field("shape", shape); }
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

struct Transpose {
  static constexpr std::string_view kName = "transpose";
  Permutation permutation;

  void fields(Fields& field) const { field("permutation", permutation); }
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

/// result[i...] = x[starts + i * steps...]. Its maker keeps every position inside x.
struct Slice {
  static constexpr std::string_view kName = "slice";
  Shape starts;
  Shape steps;
  Shape shape;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

/// Repeats the axes whose extent is 1 at run time. The rank stays.
struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  Shape shape;

  void fields(Fields& field) const { field("shape", shape); }
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

/// The same bits as another element type of the same size.
struct Bitcast {
  static constexpr std::string_view kName = "bitcast";
  ElementType element;

  void fields(Fields& field) const { field("element", element); }
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes) { axes.keepAll(); }
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

/// Whether the node is one of the primitives above.
bool isView(const Node& node);

/// Whether the node's result holds only elements of its first operand, whatever the others say.
bool selectsFromFirst(const Node& node);

Value reshape(Builder& b, Value x, Shape shape);
Value transpose(Builder& b, Value x, Permutation permutation);
/// Takes axis `from` out and puts it back so that it is axis `to`. Either may be negative.
Value moveAxis(Builder& b, Value x, int from, int to);
Value sliceAxis(Builder& b, Value x, int axis, Dim start, Dim extent, Dim step = 1);
/// As numpy.broadcast_to.
Value broadcastTo(Builder& b, Value x, Shape shape);
/// Adds leading axes of extent 1.
Value withRank(Builder& b, Value x, int rank);
/// Adds an axis of extent 1, which is `axis` of the result.
Value unsqueeze(Builder& b, Value x, int axis);
/// Removes an axis, requiring its extent to be 1.
Value squeeze(Builder& b, Value x, int axis);
/// To rank 2, with the axes before `axis` as rows. `axis` is in [0, rank].
Value flatten(Builder& b, Value x, int axis);

Permutation identityPermutation(int rank);
Permutation inverse(const Permutation& permutation);

/// result[i] = items[permutation[i]]
template <typename T>
std::vector<T> permute(const std::vector<T>& items, const Permutation& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int axis : permutation) result.push_back(items[axis]);
  return result;
}

/// Those of a tensor in row-major order.
Shape denseStrides(const Shape& shape);

/// The strides that show a tensor of `shape` and `strides` as `target`, which has as many
/// elements. Empty where that takes a copy, or can't be shown not to.
std::optional<Shape> reshapedStrides(const Shape& shape, const Shape& strides, const Shape& target);

}  // namespace rlx::compiler
