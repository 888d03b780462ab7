// Values known at compile time, and the two bridges between tensors and Dims.
#pragma once

#include <optional>
#include <span>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// The most elements that a tensor of Dims may have.
inline constexpr int64_t kMaxDimValues = 256;

struct Constant {
  static constexpr std::string_view kName = "constant";
  Tensor tensor;

  void fields(Fields& field) const { field("value", tensor); }
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
};

/// A small integer or bool tensor made of Dims, not all constant. Most leave no thunk.
struct DimValues {
  static constexpr std::string_view kName = "dims";
  Shape values;  ///< In row-major order.
  Extents shape;
  ElementType element;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
};

/// (int64 tensor) -> (). Defines one symbol for each element, at run time.
struct ReadDims {
  static constexpr std::string_view kName = "read_dims";
  Shape symbols;

  void fields(Fields& field) const { field("symbols", symbols); }
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  Shape definedSymbols() const { return symbols; }
};

/// () -> (). Fails a run that enters its region, unless the condition holds.
struct Check {
  static constexpr std::string_view kName = "check";
  Requirement requirement;

  void fields(Fields& field) const;
  static Types infer(TypeRule& /*rule*/) { return {}; }
  static void axes(Axes& /*allFixed*/) {}
  static bool mayFail(const Node& /*node*/) { return true; }
};

/// () -> int64[length]: 0, 1, 2 and so on.
struct Iota {
  static constexpr std::string_view kName = "iota";
  Dim length;

  void fields(Fields& field) const { field("length", length); }
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

Value constant(Builder& b, Tensor tensor);
/// A constant of rank 0. Use `dimScalar` for an integer that a double can't hold.
Value scalar(Builder& b, double value, ElementType element);
Value scalarLike(Builder& b, double value, Value like);
Value dimValues(Builder& b, Shape values, Extents shape, ElementType element = ElementType::Int64);
/// Of rank 1.
Value dimVector(Builder& b, Shape values);
/// Of rank 0, and of any element type.
Value dimScalar(Builder& b, Dim value, ElementType element = ElementType::Int64);
Value iota(Builder& b, Dim length);

/// Null unless `value` is a constant. `value` may be null.
const Tensor* constantOf(Value value);
/// The one number that every element of a non-empty constant is stored as.
std::optional<double> splatOf(Value value);
/// The elements of a small integer or bool tensor, if they are constants or Dims.
std::optional<Shape> knownDims(Value value);
/// The elements of an integer or bool tensor of small constant shape. Where they aren't known,
/// they become symbols that are read at run time and may be any int64.
Shape readDims(Builder& b, Value value);

}  // namespace rlx::compiler
