// A Scan whose body is one elementwise program, with the loop over trips inside the kernel.
#pragma once

#include <memory>

#include "kernels/cpu/elementwise/elementwise.h"

namespace rlx::cpu {

struct RecurrenceShape {
  ElementwiseShape lanes;  ///< One trip's shape, and each operand's strides within a trip.
  /// Elements from one trip to the next, for each operand: negative to walk backwards, and 0 for
  /// an input that all trips share. Those of carries are ignored.
  std::array<int64_t, Program::kMaxOperands> tripStrides{};
};

/// For k below `carries`, the program's output k is its input k on the next trip. Input operand k
/// holds the value before the first trip, and output operand k receives that after the last; these
/// two may be the same view. The other outputs are written on every trip (a carry that is also
/// stacked appears twice among the outputs), and overlap nothing. Only construction allocates.
class RecurrenceKernel {
 public:
  RecurrenceKernel(const Program& program, int carries, Isa isa);
  RecurrenceKernel(RecurrenceKernel&&) noexcept;
  RecurrenceKernel& operator=(RecurrenceKernel&&) noexcept;
  ~RecurrenceKernel();

  void bind(const RecurrenceShape& shape);
  int64_t scratchBytes(int workers) const;

  /// Runs the trips from `firstTrip` up to `endTrip`. The pointers always address trip 0. With
  /// `firstTrip` above 0 the carries resume from their output operands, so a caller can run a long
  /// loop in pieces and look for cancellation between them. With no trips at all, the carries are
  /// copied. False means an integer was divided by zero.
  [[nodiscard]] bool run(const Context& context, std::byte* const* operands, int64_t firstTrip,
                         int64_t endTrip) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rlx::cpu
