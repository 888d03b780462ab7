// The parameters of generated kernels, and how any kernel reports a failure. Plans hold code that
// was compiled against these layouts, so they never change. NVRTC reads this file: it includes
// nothing.
#pragma once

namespace rlx::cuda {

using Index = long long;

enum class Fault : int { None, DivisionByZero, IndexOutOfRange, NoCandidate };

/// In host memory that the device can reach.
struct Status {
  Fault fault;  ///< The first since the host last looked.
  unsigned origin;
  Index index;
  Index bound;
  int mustStop;  ///< Set by the host. Kernels that loop look at it now and then.
};

/// A kernel that reports a fault goes on, and stays inside its operands.
struct Reporter {
  Status* status;
  unsigned origin;
};

constexpr int kProgramOperands = 16;
constexpr int kProgramAxes = 12;
/// Neighbouring elements that one thread of a packed elementwise kernel takes.
constexpr int kPackElements = 4;

/// Of an Elementwise or a Recurrence. Operands are the program's inputs and then its outputs, and
/// strides count elements. A work item is an element, or a pack along the last axis.
struct ProgramArguments {
  Reporter reporter;
  Index items;
  int rank;
  int isPacked;
  /// Of a packed kernel: bit n says that operand n repeats one element along the last axis.
  unsigned repeats;
  void* operands[kProgramOperands];
  Index extents[kProgramAxes];  ///< In items.
  Index strides[kProgramAxes][kProgramOperands];
  Index trips;
  Index tripStrides[kProgramOperands];
};

constexpr int kLoopOperands = 64;

/// Of a Loop. Operands are the carries' storage, the first rows of the inputs and of the stacks,
/// and then the buffers that the body reads.
struct LoopArguments {
  Reporter reporter;
  Index maxTrips;
  char* operands[kLoopOperands];
  Index rowBytes[kLoopOperands];  ///< From one trip to the next.
};

}  // namespace rlx::cuda
