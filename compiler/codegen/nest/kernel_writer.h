#pragma once

#include "compiler/codegen/kernel.h"
#include "compiler/codegen/nest/nest_builder.h"
#include "kernels/program.h"

namespace rlx::compiler::codegen {

/// Writes the parts of a nest that reach the world outside it, and notes in the Kernel what they
/// need.
class KernelWriter : public NestBuilder {
 public:
  explicit KernelWriter(size_t mostStatements);

  Kernel& kernel() { return kernel_; }
  Kernel finish();

  Ref size(Dim dim);
  /// The kernel is only for sizes at which this holds.
  void assume(Dim condition);
  /// Memory of no particular content, which lasts for the call.
  Ref allocate(Dim bytes);

  Ref firstItem() { return add(Operation::FirstItem, {}); }
  Ref itemCount() { return add(Operation::EndItem, {}) - firstItem(); }

  /// Later faults are attributed to `origin`.
  void setOrigin(const Origin& origin) { origin_ = &origin; }
  /// Fails the run if the condition holds in any lane, and shows the numbers of the first such.
  void faultIf(Ref condition, std::string_view message, const Refs& numbers = {});
  /// Every loop whose time isn't bounded by the size of a tensor must say here what it has done, in
  /// about nanoseconds, so that a timeout reaches it.
  void countWork(Argument work);

  /// By the runtime's scalar code: float64 functions, and the power of float32 and 64-bit integers.
  Ref callFunction(Function function, const Refs& operands);
  void draw(const Random& op, Ref address, Dim count);

 private:
  static constexpr int64_t kWorkPerPoll = int64_t{1} << 18;

  Kernel kernel_;
  const Origin* origin_ = nullptr;
  int64_t stackBytes_ = 0;
  Variable workLeft_;
};

}  // namespace rlx::compiler::codegen
