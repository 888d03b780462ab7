#include "compiler/codegen/nest/kernel_writer.h"

#include <algorithm>
#include <bit>
#include <cstddef>

#include "kernels/native_frame.h"

namespace rlx::compiler::codegen {
namespace {

using enum Operation;

constexpr int64_t helperAt(size_t offset) {
  return static_cast<int64_t>(offset / sizeof(void*));
}

template <typename T>
int64_t positionIn(std::vector<T>& list, const T& entry) {
  const auto position = std::ranges::find(list, entry) - list.begin();
  if (position == std::ssize(list)) list.push_back(entry);
  return position;
}

}  // namespace

KernelWriter::KernelWriter(size_t mostStatements)
    : NestBuilder(mostStatements), workLeft_(index(kWorkPerPoll)) {}

Kernel KernelWriter::finish() {
  add(Return, {}, {}, {native::kDone});
  kernel_.nest = nest();
  return std::move(kernel_);
}

Ref KernelWriter::size(Dim dim) {
  if (dim.isConstant()) return index(dim.constant());
  return add(Size, {}, {}, {positionIn(kernel_.sizes, dim)});
}

void KernelWriter::assume(Dim condition) {
  kernel_.applies = both(kernel_.applies, condition);
}

Ref KernelWriter::allocate(Dim bytes) {
  // Only what is on the stack can end up in registers, but a caller's thread may have little.
  constexpr int64_t kMostLocalBytes = 2048;
  constexpr int64_t kMostStackBytes = int64_t{32} << 10;
  constexpr int64_t kAlignment = 64;
  if (bytes.isConstant() && bytes.constant() <= kMostLocalBytes && stackBytes_ < kMostStackBytes) {
    stackBytes_ += bytes.constant();
    return add(Local, kAddress, {}, {bytes.constant()});
  }
  const Dim start = kernel_.scratchBytes;
  kernel_.scratchBytes = start + ceilDivide(bytes, kAlignment) * kAlignment;
  return advance(add(Scratch, kAddress), size(start), 1);
}

void KernelWriter::faultIf(Ref condition, std::string_view message, const Refs& numbers) {
  whenRarely(anyLane(condition), [&] {
    const Ref lane = condition.lanes() > 1 ? add(FirstLane, {}, {condition}) : index(0);
    Refs shown;
    for (const Ref number : numbers) {
      shown.push_back(convert(laneOf(number, lane), ElementType::Int64));
    }
    const int64_t fault = positionIn(kernel_.faults, {origin_, std::string(message)});
    add(Return, {}, shown, {fault + 1});
  });
}

void KernelWriter::countWork(Argument work) {
  const Ref left = workLeft_.get() - work;
  workLeft_.set(left);
  whenRarely(left < 0, [&] {
    const Ref stops = add(Call, {}, {}, {helperAt(offsetof(native::Helpers, mustStop)), 1});
    whenRarely(stops > 0, [&] { add(Return, {}, {}, {native::kStopped}); });
    workLeft_.set(kWorkPerPoll);
  });
}

Ref KernelWriter::callFunction(Function function, const Refs& operands) {
  const Form form = {operands.front().element(),
                     std::max(operands.front().lanes(), operands.back().lanes())};
  const int64_t bytes = int64_t{elementSize(form.element)} * std::bit_ceil<unsigned>(form.lanes);
  Refs addresses;
  for (const Ref operand : operands) {
    add(Store, {},
        {addresses.emplace_back(add(Local, kAddress, {}, {bytes})), splat(operand, form.lanes)});
  }
  add(Call, {},
      {index(static_cast<int64_t>(function)), index(static_cast<int64_t>(form.element)),
       addresses.front(), addresses.back(), addresses.front(), index(form.lanes)},
      {helperAt(offsetof(native::Helpers, apply)), 0});
  return add(Load, form, {addresses.front()}, {0});
}

void KernelWriter::draw(const Random& op, Ref address, Dim count) {
  add(Call, {},
      {index(std::ssize(kernel_.streams)), index(op.normal ? 1 : 0),
       index(static_cast<int64_t>(op.type.element)), address, size(count)},
      {helperAt(offsetof(native::Helpers, draw)), 1});
  kernel_.streams.push_back(op.stream);
}

}  // namespace rlx::compiler::codegen
