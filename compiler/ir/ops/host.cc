#include "compiler/ir/ops/host.h"

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

void requireCapacity(int64_t capacity) {
  constexpr int64_t kMaxCapacity = 65536;
  if (capacity < 1 || capacity > kMaxCapacity) {
    fail("a stream's capacity is {}, not from 1 to {}", capacity, kMaxCapacity);
  }
}

}  // namespace

void CustomCall::fields(Fields& field) const {
  field("name", name);
  field("config", config);
  for (const Type& result : results) field(nameOf(result.element), result.shape);
}

Types CustomCall::infer(TypeRule& rule) const {
  for (size_t index = 0; index < rule.operands().size(); ++index) rule.operand(index);
  for (const Type& result : results) {
    for (const Dim extent : result.shape) {
      rule.require(isAtMost(0, extent), "the extent {} is negative", {extent});
    }
  }
  return results;
}

Types Hook::infer(TypeRule& rule) {
  rule.operand(0);
  return {{ElementType::Bool, {}}};
}

void Infeed::fields(Fields& field) const {
  field("name", name);
  field("capacity", capacity);
  field("element", element);
  field("shape", shape);
}

Types Infeed::infer(TypeRule& /*rule*/) const {
  requireCapacity(capacity);
  elementCount(shape);
  return {{element, shapeOf(shape)}, {ElementType::Bool, {}}};
}

void Outfeed::fields(Fields& field) const {
  field("name", name);
  field("capacity", capacity);
}

Types Outfeed::infer(TypeRule& rule) const {
  requireCapacity(capacity);
  rule.operand(0);
  return {};
}

}  // namespace rlx::compiler
