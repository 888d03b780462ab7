#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "compiler/error.h"
#include "compiler/stablehlo/array.h"
#include "compiler/stablehlo/reader/module.h"

namespace rlx::compiler::stablehlo {

class Importer;
struct Frame;

/// A region, or a function that an attribute names.
struct Body {
  std::vector<TensorType> parameters;
  /// Imports it at the builder's current place, as often as it is called.
  std::function<Arrays(const Arrays& arguments)> run;
};

/// One operation with its operands, as the function that imports it sees it. Every accessor throws
/// CompileError for what is missing or of the wrong kind, and the importer adds the place. The
/// importer also checks the results against their declared types.
class Call {
 public:
  Call(Importer& importer, Frame& frame, const Operation& operation, Arrays operands);

  const Operation& operation() const { return operation_; }
  Importer& importer() const { return importer_; }
  Frame& frame() const { return frame_; }
  /// The same operation on other operands.
  Call with(Arrays operands) const;

  const Arrays& operands() const { return operands_; }
  size_t operandCount() const { return operands_.size(); }
  void requireOperands(size_t count) const;
  const Array& operand(size_t index) const;
  /// An operand that must not be complex.
  Value real(size_t index) const;
  /// The elements of an integer operand, which is required to have `count` of them.
  Shape dims(size_t index, int64_t count) const;
  /// The same, each required to be a possible extent.
  Shape extents(size_t index, int64_t count) const;

  size_t resultCount() const { return operation_.results.size(); }
  const TensorType& resultType(size_t index = 0) const;
  /// The declared shape, which must have no `?` unless a custom call's operand gives it.
  Shape resultShape(size_t index = 0) const;

  /// Looks inside the dimension numbers, the backend's configuration and a composite's attributes
  /// too. Null if there is none.
  const Attribute* find(std::string_view name) const;
  const Attribute& attribute(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }
  double number(std::string_view name) const;
  std::string_view word(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  /// Of a list or a dense tensor, each within 2^40 of zero. Empty if there is none.
  Extents integers(std::string_view name) const;
  /// Exactly `count`, each at least `least`. If there are none, they are all `fallback`.
  Extents integers(std::string_view name, int count, int64_t fallback, int64_t least) const;
  /// In [0, rank).
  int axis(std::string_view name, int rank) const;
  /// Distinct, and in [0, rank). Empty if there are none.
  std::vector<int> axes(std::string_view name, int rank) const;

  size_t regionCount() const { return operation_.regions.size(); }
  /// A region, or for a custom call one of its `called_computations`.
  Body body(size_t index = 0) const;
  Body function(std::string_view name) const;

 private:
  Importer& importer_;
  Frame& frame_;
  const Operation& operation_;
  Arrays operands_;
  Arrays resultShapes_;  ///< The operands by which a custom call gives the shapes of its results.
};

}  // namespace rlx::compiler::stablehlo
