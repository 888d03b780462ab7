#include "compiler/ir/primitive.h"

#include "compiler/error.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "kernels/program.h"

namespace rlx::compiler {
namespace {

std::string elementsText(const Tensor& tensor) {
  constexpr int64_t kMaxShown = 8;
  if (tensor.count() > kMaxShown) return "{...}";
  std::string out;
  const auto appendAll = [&](const auto& elements) {
    for (const auto element : elements) out += text("{}{}", out.empty() ? "" : ", ", element);
  };
  if (tensor.type() == ElementType::String) {
    for (const std::string_view string : stringsOf(tensor)) {
      out += text("{}{:?}", out.empty() ? "" : ", ", string);
    }
  } else if (tensor.type() == ElementType::Float64) {
    appendAll(tensor.doubles());
  } else if (isFloat(tensor.type())) {
    const std::vector<double> wide = tensor.doubles();
    appendAll(std::vector<float>(wide.begin(), wide.end()));
  } else {
    appendAll(tensor.integers());
  }
  return "{" + out + "}";
}

/// "[{}, {}]" for rank 2, to be filled in with the extents.
std::string placeholders(size_t rank) {
  std::string out;
  for (size_t axis = 0; axis < rank; ++axis) out += axis == 0 ? "{}" : ", {}";
  return "[" + out + "]";
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void requireSameRank(const Shape& a, const Shape& b) {
  if (a.size() != b.size()) fail("shapes {} and {} differ in rank", shapeText(a), shapeText(b));
}

}  // namespace

void Fields::begin(std::string_view name) {
  if (purpose_ == Purpose::Compare) text_ += ';';
  if (purpose_ != Purpose::Print) return;
  if (!text_.empty()) text_ += ", ";
  text_ += name;
  text_ += '=';
}

void Fields::add(std::string_view word) {
  if (purpose_ != Purpose::FindDims) text_ += word;
}

void Fields::add(Dim dim) {
  if (!dim.isConstant()) dims_.push_back(dim);
  if (purpose_ == Purpose::FindDims) return;
  const bool byId = purpose_ == Purpose::Compare && !dim.isConstant();
  add(byId ? "#" + std::to_string(dim.id()) : dim.text());
}

void Fields::add(const Tensor& tensor) {
  if (purpose_ == Purpose::Compare) add(tensor.identity());
  if (purpose_ == Purpose::Print) add(elementsText(tensor));
}

void Fields::add(const Program& program) {
  if (purpose_ == Purpose::FindDims) return;
  add("{");
  size_t number = program.inputs.size();
  for (const Instruction& instruction : program.instructions) {
    const FunctionTraits& traits = traitsOf(instruction.function);
    add(compiler::text("v{} = {}", number++, traits.name));
    if (traits.signature == Signature::Convert || purpose_ == Purpose::Compare) {
      add(compiler::text(" {}", nameOf(instruction.type)));
    }
    if (instruction.function == Function::Constant) {
      add(Tensor::copyOf(instruction.type, {}, &instruction.bits));
    }
    for (int index = 0; index < traits.arity; ++index) {
      add(compiler::text(" v{}", instruction.operands[index]));
    }
    add("; ");
  }
  add("yield");
  for (const uint16_t output : program.outputs) add(compiler::text(" v{}", output));
  add("}");
}

void Fields::addFloat(double number) {
  const auto narrow = static_cast<float>(number);
  add(narrow == number ? compiler::text("{}", narrow) : compiler::text("{}d", number));
}

Value TypeRule::operand(size_t index) const {
  const Value value = optionalOperand(index);
  if (!value) fail("operand {} is missing", index);
  return value;
}

Value TypeRule::optionalOperand(size_t index) const {
  return index < operands_.size() ? operands_[index] : Value();
}

void TypeRule::require(Dim condition, std::string_view message, Shape arguments) {
  if (condition == 1) return;
  if (condition != 0) {
    requirements_.push_back({condition, std::string(message), std::move(arguments)});
    return;
  }
  std::string filled(message);
  size_t position = 0;
  for (const Dim argument : arguments) {
    position = filled.find("{}", position);
    if (position == std::string::npos) break;
    const std::string shown = argument.text();
    filled.replace(position, 2, shown);
    position += shown.size();
  }
  throw CompileError(filled);
}

Dim TypeRule::unify(Dim a, Dim b, std::string_view what) {
  if (a == b) return a;
  require(isEqual(a, b), text("{} differ: {{}} and {{}}", what), {a, b});
  if (a.isConstant() || b.isConstant()) return a.isConstant() ? a : b;
  return a.id() < b.id() ? a : b;
}

Shape TypeRule::broadcast(const Shape& a, const Shape& b) {
  if (a == b) return a;
  requireSameRank(a, b);
  Shape result;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    result.push_back(broadcastOf(a[axis], b[axis]));
    if (a[axis] == b[axis] || a[axis] == 1 || b[axis] == 1) continue;
    const Dim eitherIsOne = either(isEqual(a[axis], 1), isEqual(b[axis], 1));
    require(either(isEqual(a[axis], b[axis]), eitherIsOne),
            text("shapes {0} and {0} don't broadcast together", placeholders(a.size())),
            joined(a, b));
  }
  return result;
}

void TypeRule::requireBroadcastable(const Shape& from, const Shape& to) {
  requireSameRank(from, to);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == to[axis] || from[axis] == 1) continue;
    require(either(isEqual(from[axis], to[axis]), isEqual(from[axis], 1)),
            text("shape {0} doesn't broadcast to {0}", placeholders(from.size())),
            joined(from, to));
  }
}

void TypeRule::requireElement(Value value, ElementType element) {
  if (value.element() != element) {
    fail("an operand is {} where {} is needed", nameOf(value.element()), nameOf(element));
  }
}

Axes Op::axes(const Values& operands) const {
  Axes axes(operands, {});
  self_->describe(axes);
  return axes;
}

Op Op::after(const Values& operands, const Axes::Change& change) const {
  Axes axes(operands, change);
  return self_->describe(axes);
}

}  // namespace rlx::compiler
