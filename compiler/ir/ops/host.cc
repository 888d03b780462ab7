#include "compiler/ir/ops/host.h"

#include <utility>

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

void requireCapacity(int64_t capacity) {
  constexpr int64_t kMaxCapacity = 65536;
  if (capacity < 1 || capacity > kMaxCapacity) {
    fail("a stream's capacity is {}, not from 1 to {}", capacity, kMaxCapacity);
  }
}

void requireExtents(TypeRule& rule, const Types& results) {
  for (const Type& result : results) {
    for (const Dim extent : result.shape) {
      rule.require(isAtMost(0, extent), "the extent {} is negative", {extent});
    }
  }
}

/// The limits are those of every CUDA device. How much shared memory there is depends on which.
void requireLaunchShape(const Launch& op) {
  constexpr int64_t kMaxThreads = 1024;
  constexpr std::array<int64_t, 3> kMaxBlock = {kMaxThreads, kMaxThreads, 64};
  constexpr std::array<int64_t, 3> kMaxGrid = {INT32_MAX, 65535, 65535};
  for (size_t axis = 0; axis < kMaxGrid.size(); ++axis) {
    if (op.block[axis] < 1 || op.block[axis] > kMaxBlock[axis]) {
      fail("axis {} of its block is {}, not from 1 to {}", axis, op.block[axis], kMaxBlock[axis]);
    }
    // A grid that varies is checked by its thunk, since a check would keep a loop on the host.
    const Dim extent = op.grid[axis];
    if (!extent.isConstant()) continue;
    if (extent.constant() < 0 || extent.constant() > kMaxGrid[axis]) {
      fail("axis {} of its grid is {}, not from 0 to {}", axis, extent.constant(), kMaxGrid[axis]);
    }
  }
  if (elementCount(op.block) > kMaxThreads) {
    fail("its block has {} threads, but the limit is {}", elementCount(op.block), kMaxThreads);
  }
  if (op.sharedBytes < 0 || op.sharedBytes > INT32_MAX) {
    fail("{} is not a possible size of shared memory", op.sharedBytes);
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
  requireExtents(rule, results);
  return results;
}

void Launch::fields(Fields& field) const {
  field("entry", entry);
  field("image", image);
  field("grid", grid);
  field("block", block);
  field("shared_bytes", sharedBytes);
  for (const Argument& argument : arguments) {
    const std::string_view kind = nameOf(argument.kind);
    switch (argument.kind) {
      case ArgumentKind::Int32:
      case ArgumentKind::Int64: field(kind, argument.integer); break;
      case ArgumentKind::Float32:
      case ArgumentKind::Float64: field(kind, text("{:#x}", argument.bits)); break;
      default: field("pointer", kind);
    }
  }
  for (const Type& output : outputs) field(rlx::nameOf(output.element), output.shape);
}

Types Launch::infer(TypeRule& rule) const {
  requireLaunchShape(*this);
  requireExtents(rule, outputs);
  Types results;
  size_t operand = 0;
  auto output = outputs.begin();
  for (const Argument& argument : arguments) {
    if (argument.kind == ArgumentKind::Input) rule.operand(operand++);
    if (argument.kind == ArgumentKind::Update) results.push_back(rule.operand(operand++).type());
    if (argument.kind == ArgumentKind::Output) results.push_back(*output++);
    if (argument.kind == ArgumentKind::Int32 && argument.integer.isConstant() &&
        !std::in_range<int32_t>(argument.integer.constant())) {
      fail("its argument {} doesn't fit int32", argument.integer.constant());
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
