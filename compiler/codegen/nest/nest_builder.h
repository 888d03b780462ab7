// Writes a nest through expressions that read as arithmetic. It folds constant indices and reuses
// equal values. Where a scalar meets a vector, it is repeated.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>

#include "compiler/codegen/nest/nest.h"

namespace rlx::compiler::codegen {

class NestBuilder;

/// The value of a statement. `==` compares statements; `equals` compares what they give.
class Ref {
 public:
  Ref() = default;
  Ref(NestBuilder& builder, uint32_t position) : builder_(&builder), position_(position) {}

  explicit operator bool() const { return builder_ != nullptr; }
  bool operator==(const Ref&) const = default;

  NestBuilder& builder() const { return *builder_; }
  uint32_t position() const { return position_; }
  Form form() const;
  ElementType element() const { return form().element; }
  int lanes() const { return form().lanes; }
  /// Of a constant whose lanes are alike: its bits, with those of a signed integer extended.
  std::optional<int64_t> known() const;

 private:
  NestBuilder* builder_ = nullptr;
  uint32_t position_ = 0;
};

using Refs = std::vector<Ref>;

/// A Ref, or a literal that takes the element type of the Ref beside it.
class Argument {
 public:
  Argument(Ref ref) : ref_(ref) {}
  template <std::integral Integer>
  Argument(Integer literal) : real_(static_cast<double>(literal)), integer_(literal) {}
  template <std::floating_point Real>
  Argument(Real literal) : real_(literal) {}

  Ref ref() const { return ref_; }
  Ref as(NestBuilder& builder, ElementType element) const;

 private:
  Ref ref_;
  double real_ = 0;
  int64_t integer_ = 0;
};

/// Thrown where a nest would take too long to compile.
struct NestTooLarge {};

class NestBuilder {
 public:
  using Block = std::function<void()>;

  explicit NestBuilder(size_t mostStatements) : mostStatements_(mostStatements) {}
  NestBuilder(const NestBuilder&) = delete;
  NestBuilder& operator=(const NestBuilder&) = delete;

  const Nest& nest() const { return nest_; }

  Ref add(Operation operation, Form form, const Refs& operands = {},
          std::vector<int64_t> numbers = {});
  Ref constant(ElementType element, int64_t bits, int lanes = 1);
  Ref index(int64_t value) { return constant(ElementType::Int64, value); }
  /// 0, 1, 2 and so on.
  Ref laneNumbers(ElementType element, int lanes);

  void forRange(Argument begin, Argument end, int64_t step, const std::function<void(Ref)>& body);
  void when(Ref condition, const Block& body, const Block& otherwise = {});
  void whenRarely(Ref condition, const Block& body);

 private:
  struct Hash {
    size_t operator()(const Statement& statement) const;
  };

  void enclose(const Block& body);

  Nest nest_;
  size_t mostStatements_;
  std::unordered_map<Statement, uint32_t, Hash> visible_;
  std::vector<uint32_t> scoped_;  ///< Those of `visible_` that end with their block.
};

/// What an SSA value can't be: something that a loop or a branch changes.
class Variable {
 public:
  explicit Variable(Ref initial);

  Ref get() const;
  void set(Argument value) const;

 private:
  Form form_;
  Ref address_;
};

/// Any operation that works lane by lane, but a conversion.
Ref lanewise(Operation operation, std::initializer_list<Argument> arguments);

Ref operator+(Argument a, Argument b);
Ref operator-(Argument a, Argument b);
Ref operator*(Argument a, Argument b);
Ref operator/(Argument a, Argument b);
Ref operator&(Argument a, Argument b);
Ref operator|(Argument a, Argument b);
Ref operator^(Argument a, Argument b);
Ref operator<<(Argument a, Argument b);
Ref operator>>(Argument a, Argument b);
Ref operator<(Argument a, Argument b);
Ref operator>(Argument a, Argument b);
Ref operator<=(Argument a, Argument b);
Ref operator-(Ref x);
Ref operator~(Ref x);
Ref equals(Argument a, Argument b);
Ref choose(Ref condition, Argument whenTrue, Argument whenFalse);
Ref multiplyAdd(Argument a, Argument b, Argument c);
Ref absolute(Ref x);
Ref isNan(Ref x);
/// These two give `b` where either is NaN.
Ref lesser(Argument a, Argument b);
Ref greater(Argument a, Argument b);

Ref convert(Ref x, ElementType element);
Ref bitcast(Ref x, ElementType element);

Ref splat(Ref x, int lanes);
/// `second` may be null. Scalars count as vectors of one lane.
Ref shuffle(Ref first, Ref second, std::vector<int64_t> lanes);
Ref laneOf(Ref x, Argument lane);
Ref pack(const Refs& scalars);
Ref anyLane(Ref mask);

Ref advance(Ref address, Argument elements, int elementBytes);

}  // namespace rlx::compiler::codegen
