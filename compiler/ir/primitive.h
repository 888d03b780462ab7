// A primitive is a plain struct of attributes, with everything that the compiler knows of it:
//
//   struct Softmax {
//     static constexpr std::string_view kName = "softmax";
//     int axis;
//     void fields(Fields& field) const { field("axis", axis); }  // Every attribute.
//     Types infer(TypeRule& rule) const;
//     void axes(Axes& axes);  // It is called on a copy; see axes.h.
//   };
//
// It is listed in primitive_list.h. It may also have any of these; Op, below, states what each
// means:
//
//   static constexpr Effect kEffect;
//   Shape definedSymbols() const;
//   bool mayFail(const Node& node) const;
//   Value simplify(Builder& b, const Values& operands, const Type& result) const;
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "compiler/ir/axes.h"
#include "compiler/ir/tensor.h"
#include "compiler/ir/value.h"

namespace rlx {
struct Program;
}

namespace rlx::compiler {

class Builder;

enum class Effect : uint8_t {
  None,
  Draws,       ///< Random: never merged, folded or hoisted, but dropped if unused.
  Observable,  ///< Also never dropped or reordered.
};

/// Receives a primitive's attributes, to print them, compare them and find the Dims among them.
class Fields {
 public:
  enum class Purpose : uint8_t { Print, Compare, FindDims };
  explicit Fields(Purpose purpose) : purpose_(purpose) {}

  template <typename T>
  void operator()(std::string_view name, const T& value) {
    begin(name);
    add(value);
  }

  const std::string& text() const { return text_; }
  /// The non-constant ones.
  const Shape& dims() const { return dims_; }

 private:
  void begin(std::string_view name);
  void add(std::string_view word);
  void add(Dim dim);
  void add(const Tensor& tensor);
  void add(const Program& program);
  void addFloat(double number);

  template <typename T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  void add(T value) {
    if constexpr (requires { nameOf(value); }) {
      add(std::string_view(nameOf(value)));
    } else if constexpr (std::is_floating_point_v<T>) {
      addFloat(value);
    } else {
      add(Dim(static_cast<int64_t>(value)));
    }
  }
  template <typename T>
  void add(const std::vector<T>& list) {
    add("[");
    for (size_t index = 0; index < list.size(); ++index) {
      if (index > 0) add(", ");
      add(list[index]);
    }
    add("]");
  }
  template <typename T>
  void add(const std::optional<T>& value) {
    value ? add(*value) : add("none");
  }

  Purpose purpose_;
  std::string text_;
  Shape dims_;
};

/// Something that must hold of Dims. Each "{}" in the message shows the next argument.
struct Requirement {
  Dim condition;
  std::string message;
  Shape arguments;
};

/// What a primitive's `infer` works with. What it requires of Dims is refused at once where it is
/// provably false, and otherwise checked when a session binds.
class TypeRule {
 public:
  TypeRule(const Values& operands, std::span<const std::unique_ptr<Region>> regions)
      : operands_(operands), regions_(regions) {}

  const Values& operands() const { return operands_; }
  /// Throws CompileError where it is absent.
  Value operand(size_t index) const;
  /// Null where it is absent.
  Value optionalOperand(size_t index) const;
  std::span<const std::unique_ptr<Region>> regions() const { return regions_; }

  void require(Dim condition, std::string_view message, Shape arguments = {});
  /// Requires `a` and `b` to be equal, and returns the simpler. `what` is a plural, as in "depths".
  Dim unify(Dim a, Dim b, std::string_view what);
  /// Requires shapes of one rank to broadcast together, and returns the result.
  Shape broadcast(const Shape& a, const Shape& b);
  /// Requires each extent of `from` to be 1 or that of `to`, which has the same rank.
  void requireBroadcastable(const Shape& from, const Shape& to);
  /// Throws CompileError unless `value` has that element type.
  static void requireElement(Value value, ElementType element);

  const std::vector<Requirement>& requirements() const { return requirements_; }

 private:
  const Values& operands_;
  std::span<const std::unique_ptr<Region>> regions_;
  std::vector<Requirement> requirements_;
};

/// A primitive's place in primitive_list.h. A program that uses an unlisted one fails to link.
template <typename Primitive>
struct Listed {
  static const size_t kRow;
};

/// Any primitive, immutable and cheap to copy.
class Op {
 public:
  template <typename Primitive>
    requires requires { Primitive::kName; }
  Op(Primitive primitive) : self_(std::make_shared<Model<Primitive>>(std::move(primitive))) {}

  /// Null unless this is a `Primitive`.
  template <typename Primitive>
  const Primitive* as() const {
    if (self_->row != Listed<Primitive>::kRow) return nullptr;
    return static_cast<const Primitive*>(self_->address);
  }

  size_t row() const { return self_->row; }
  std::string_view name() const { return self_->name; }
  Effect effect() const { return self_->effect; }
  Fields fields(Fields::Purpose purpose) const {
    Fields fields(purpose);
    self_->fields(fields);
    return fields;
  }
  Types infer(TypeRule& rule) const { return self_->infer(rule); }
  /// The symbols whose values become known only when this has run.
  Shape definedSymbols() const { return self_->definedSymbols(); }
  /// Whether some data makes it fail a run, so that it must not be run speculatively.
  bool mayFail(const Node& node) const { return self_->mayFail(node); }
  /// A simpler value with the same bits as the only result, or null.
  Value simplify(Builder& b, const Values& operands, const Type& result) const {
    return self_->simplify(b, operands, result);
  }
  /// What it does to the axes of these operands.
  Axes axes(const Values& operands) const;
  /// The primitive that does the same work once the operands have been changed so. It must be
  /// aligned, or take a new axis, as `axes` says.
  Op after(const Values& operands, const Axes::Change& change) const;

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual void fields(Fields& fields) const = 0;
    virtual Types infer(TypeRule& rule) const = 0;
    virtual Shape definedSymbols() const = 0;
    virtual bool mayFail(const Node& node) const = 0;
    virtual Value simplify(Builder& b, const Values& operands, const Type& result) const = 0;
    virtual Op describe(Axes& axes) const = 0;

    size_t row = 0;
    const void* address = nullptr;  ///< Of the primitive.
    std::string_view name;
    Effect effect = Effect::None;
  };

  template <typename Primitive>
  struct Model;

  std::shared_ptr<const Interface> self_;
};

template <typename Primitive>
struct Op::Model final : Op::Interface {
  explicit Model(Primitive value) : primitive(std::move(value)) {
    row = Listed<Primitive>::kRow;
    address = &primitive;
    name = Primitive::kName;
    if constexpr (requires { Primitive::kEffect; }) effect = Primitive::kEffect;
  }

  void fields(Fields& fields) const override { primitive.fields(fields); }
  Types infer(TypeRule& rule) const override { return primitive.infer(rule); }
  Shape definedSymbols() const override {
    if constexpr (requires { &Primitive::definedSymbols; }) return primitive.definedSymbols();
    return {};
  }
  bool mayFail(const Node& node) const override {
    if constexpr (requires { &Primitive::mayFail; }) return primitive.mayFail(node);
    return false;
  }
  Value simplify(Builder& b, const Values& operands, const Type& result) const override {
    if constexpr (requires { &Primitive::simplify; })
      return primitive.simplify(b, operands, result);
    return {};
  }
  Op describe(Axes& axes) const override {
    Primitive changed = primitive;
    changed.axes(axes);
    return changed;
  }

  Primitive primitive;
};

}  // namespace rlx::compiler
