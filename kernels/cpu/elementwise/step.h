// The register machine that evaluates elementwise programs. A step is one loop over a block.
//
// A value that is the same at every point of the block (a constant, a broadcast scalar, or a
// function of those alone) is "uniform", and only its first kGroup elements exist. Steps walk in
// groups of that many, and simply don't advance in a uniform operand, so one loop serves all cases.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "kernels/cpu/elementwise/conversion.h"
#include "kernels/cpu/elementwise/elementwise.h"
#include "kernels/program.h"

namespace rlx::cpu {

inline constexpr int64_t kGroup = 32;

/// Bit k stands for the program's input k.
using InputSet = uint32_t;
/// A member of every Frame::varying, and of the dependences of what is written to an output.
inline constexpr InputSet kAlwaysVarying = 1U << Program::kMaxOperands;

/// Where one block's data lies.
struct Frame {
  static constexpr int kRegisters = Program::kMaxOperands;
  static constexpr int kConstants = kRegisters + 1;

  /// The operands, then the registers and the constants. Left unset where unused, for speed.
  std::array<std::byte*, kConstants + 1> bases;
  InputSet varying;
  bool dividedByZero;
};

struct Location {
  uint32_t base = 0;
  uint32_t offset = 0;  ///< In bytes.
  InputSet dependences = 0;

  template <typename T>
  T* in(const Frame& frame) const {
    return reinterpret_cast<T*>(frame.bases[base] + offset);
  }
  bool varies(const Frame& frame) const { return (dependences & frame.varying) != 0; }
};

struct Step;
using StepFunction = void (*)(const Step& step, Frame& frame, int64_t count);

struct Step {
  static constexpr int kMaxArity = 4;

  StepFunction function = nullptr;
  Location result;
  std::array<Location, kMaxArity> operands;
  Converter converter = nullptr;  ///< What `convertStep` calls.
  int32_t resultSize = 0;         ///< Bytes in an element of the result.
};

/// Two float32 functions in one step, each rounded as if alone: second(first(a, b), c), or
/// second(c, first(a, b)) if `isReversed`. With Select second, it is select(first(a, b), c, d).
struct FunctionPair {
  Function first;
  Function second;
  bool isReversed = false;

  bool operator==(const FunctionPair&) const = default;
};

// Each of these returns null where it has no such step. `type` is that of the last operand.

/// For float32 and bool. The float32 Select moves any four-byte type.
StepFunction findVectorStep(Isa isa, Function function, ElementType type);
StepFunction findPairStep(Isa isa, FunctionPair pair);
/// For float64, int64 and uint64, and Select for every type.
StepFunction findScalarStep(Function function, ElementType type);

/// Applies Step::converter.
void convertStep(const Step& step, Frame& frame, int64_t count);
/// The operand and the result may be the same array.
StepFunction findCopyStep(Isa isa, int elementSize);

}  // namespace rlx::cpu
