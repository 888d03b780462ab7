// The loop-nest IR: one function in structured SSA form, over scalars and short vectors. No
// statement has undefined results for operands that the builders give it, and none is reordered or
// contracted, so a nest has the same bits on every instruction set.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/element_type.h"

namespace rlx::compiler::codegen {

/// The type of a statement's value. A bool is one bit; a 16-bit float is only moved and converted.
struct Form {
  ElementType element = ElementType::Int64;
  int lanes = 1;
  bool isAddress = false;

  bool operator==(const Form&) const = default;
};

inline constexpr Form kAddress = {.element = ElementType::Uint64, .isAddress = true};

// Each row says what its operands are and, in brackets, its numbers.
#define RLX_NEST_OPERATIONS(ROW)                                                           \
  /* These are known from the function's start, wherever they stand. */                    \
  ROW(Constant) /* [the bits of every lane, or of each] */                                 \
  ROW(FirstItem)                                                                           \
  ROW(EndItem)                                                                             \
  ROW(Operand) /* [index] */                                                               \
  ROW(Size)    /* [index] */                                                               \
  ROW(Scratch)                                                                             \
  ROW(Shared)                                                                              \
  ROW(Local) /* [bytes] */                                                                 \
  /* Lane by lane. The element type tells floats, signed and unsigned apart. */            \
  ROW(Add)                                                                                 \
  ROW(Subtract)                                                                            \
  ROW(Multiply)                                                                            \
  ROW(Divide)                                                                              \
  ROW(Remainder)                                                                           \
  ROW(And)                                                                                 \
  ROW(Or)                                                                                  \
  ROW(Xor)                                                                                 \
  ROW(ShiftLeft)                                                                           \
  ROW(ShiftRight)                                                                          \
  ROW(Equal)                                                                               \
  ROW(Less)                                                                                \
  ROW(LessOrEqual)                                                                         \
  ROW(EitherIsNan)                                                                         \
  ROW(Select)                                                                              \
  ROW(Negate)                                                                              \
  ROW(Abs)                                                                                 \
  ROW(CopySign)                                                                            \
  ROW(Sqrt)                                                                                \
  ROW(Floor)                                                                               \
  ROW(Ceil)                                                                                \
  ROW(Round)                                                                               \
  ROW(Fma)                                                                                 \
  ROW(LeadingZeros)                                                                        \
  ROW(PopulationCount)                                                                     \
  ROW(Convert) /* as in C; a float must fit the integer, or a Select must drop it */       \
  ROW(Bitcast)                                                                             \
  /* Across lanes. */                                                                      \
  ROW(Splat)                                                                               \
  ROW(Shuffle) /* two vectors of one form [a lane of those for each of the result] */      \
  ROW(Extract) /* vector, lane */                                                          \
  ROW(Pack)    /* a scalar for each lane */                                                \
  ROW(AnyLane)                                                                             \
  ROW(FirstLane) /* the number of the first that is true */                                \
  /* Memory. */                                                                            \
  ROW(Advance) /* address, elements [bytes of one] */                                      \
  ROW(Load)    /* address [whether nothing writes there] */                                \
  ROW(Gather)  /* address, elements from there to each lane */                             \
  ROW(Store)   /* address, value */                                                        \
  ROW(Call)    /* arguments [a position in native::Helpers, whether it takes the frame] */ \
  /* Control. A value is visible up to the Else or End of its block. */                    \
  ROW(For) /* begin, end [step]; its value is the counter */                               \
  ROW(If)  /* condition [whether it is rare] */                                            \
  ROW(Else)                                                                                \
  ROW(End)                                                                                 \
  ROW(BreakIf) /* condition */                                                             \
  ROW(Return)  /* the frame's fault numbers [status] */

enum class Operation : uint8_t {
#define RLX_ENUMERATOR(name) name,
  RLX_NEST_OPERATIONS(RLX_ENUMERATOR)
#undef RLX_ENUMERATOR
};

constexpr bool isKnownAtStart(Operation operation) {
  return operation <= Operation::Local;
}

struct Statement {
  Operation operation;
  Form form;
  std::vector<uint32_t> operands;  ///< Positions of earlier statements.
  std::vector<int64_t> numbers;

  bool operator==(const Statement&) const = default;
};

using Nest = std::vector<Statement>;

/// For people.
std::string print(const Nest& nest);

}  // namespace rlx::compiler::codegen
