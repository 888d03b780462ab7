// Elementwise programs: what the compiler fuses, the plan stores and every target evaluates.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "kernels/element_type.h"

namespace rlx {

/// Which operand types a function takes and what it returns. T is one type throughout.
enum class Signature : uint8_t {
  Float,      ///< float T... -> T
  Number,     ///< float or integer T... -> T
  Ordered,    ///< float, integer or bool T... -> T
  Integer,    ///< integer T... -> T
  Bits,       ///< integer or bool T... -> T
  Compare,    ///< any T, T -> bool
  Classify,   ///< float T -> bool
  Select,     ///< bool, any T, T -> T
  Convert,    ///< any type -> the instruction's type
  Immediate,  ///< nothing -> the instruction's type
};

// Rows are (enumerator, printed name, operands, signature), and are append-only: plans store their
// positions. Integer arithmetic wraps. Min and Max propagate NaN.
#define RLX_FUNCTIONS(ROW)                                                                     \
  ROW(Constant, "constant", 0, Immediate)                                                      \
  ROW(Cast, "cast", 1, Convert) /* float to integer truncates and saturates; NaN gives 0 */    \
  ROW(SaturatingCast, "saturating_cast", 1, Convert) /* to float8, as Cast<saturate = 1> */    \
  ROW(Select, "select", 3, Select)                                                             \
  ROW(Add, "add", 2, Number)                                                                   \
  ROW(Subtract, "subtract", 2, Number)                                                         \
  ROW(Multiply, "multiply", 2, Number)                                                         \
  ROW(Divide, "divide", 2, Number)       /* integers truncate; dividing one by 0 is a fault */ \
  ROW(Remainder, "remainder", 2, Number) /* has the sign of the dividend, as C's fmod */       \
  ROW(Modulo, "modulo", 2, Number)       /* has the sign of the divisor, as Python's % */      \
  ROW(Power, "power", 2, Number)                                                               \
  ROW(Min, "min", 2, Ordered)                                                                  \
  ROW(Max, "max", 2, Ordered)                                                                  \
  ROW(Negate, "negate", 1, Number)                                                             \
  ROW(Abs, "abs", 1, Number)                                                                   \
  ROW(Sign, "sign", 1, Number)                                                                 \
  ROW(Equal, "equal", 2, Compare)                                                              \
  ROW(Less, "less", 2, Compare)                                                                \
  ROW(LessOrEqual, "less_or_equal", 2, Compare)                                                \
  ROW(IsNan, "is_nan", 1, Classify)                                                            \
  ROW(And, "and", 2, Bits)                                                                     \
  ROW(Or, "or", 2, Bits)                                                                       \
  ROW(Xor, "xor", 2, Bits)                                                                     \
  ROW(Not, "not", 1, Bits)                                                                     \
  ROW(ShiftLeft, "shift_left", 2, Integer)   /* by the width or more gives 0 */                \
  ROW(ShiftRight, "shift_right", 2, Integer) /* logical; by the width or more gives 0 */       \
  ROW(Floor, "floor", 1, Float)                                                                \
  ROW(Ceil, "ceil", 1, Float)                                                                  \
  ROW(Round, "round", 1, Float) /* halves go to the even neighbour */                          \
  ROW(Sqrt, "sqrt", 1, Float)                                                                  \
  ROW(Exp, "exp", 1, Float)                                                                    \
  ROW(Expm1, "expm1", 1, Float)                                                                \
  ROW(Log, "log", 1, Float)                                                                    \
  ROW(Log1p, "log1p", 1, Float)                                                                \
  ROW(Sin, "sin", 1, Float)                                                                    \
  ROW(Cos, "cos", 1, Float)                                                                    \
  ROW(Tan, "tan", 1, Float)                                                                    \
  ROW(Asin, "asin", 1, Float)                                                                  \
  ROW(Acos, "acos", 1, Float)                                                                  \
  ROW(Atan, "atan", 1, Float)                                                                  \
  ROW(Sinh, "sinh", 1, Float)                                                                  \
  ROW(Cosh, "cosh", 1, Float)                                                                  \
  ROW(Tanh, "tanh", 1, Float)                                                                  \
  ROW(Asinh, "asinh", 1, Float)                                                                \
  ROW(Acosh, "acosh", 1, Float)                                                                \
  ROW(Atanh, "atanh", 1, Float)                                                                \
  ROW(Erf, "erf", 1, Float)                                                                    \
  ROW(Sigmoid, "sigmoid", 1, Float)                                                            \
  ROW(Softplus, "softplus", 1, Float)                                                          \
  ROW(Silu, "silu", 1, Float)          /* x * sigmoid(x) */                                    \
  ROW(Gelu, "gelu", 1, Float)          /* x / 2 * (1 + erf(x / sqrt(2))) */                    \
  ROW(GeluTanh, "gelu_tanh", 1, Float) /* ONNX Gelu<approximate = "tanh"> */                   \
  ROW(Atan2, "atan2", 2, Float)        /* of (y, x) */                                         \
  ROW(Hypot, "hypot", 2, Float)                                                                \
  ROW(Cbrt, "cbrt", 1, Float)                                                                  \
  ROW(Erfc, "erfc", 1, Float)                                                                  \
  ROW(ErfInv, "erf_inv", 1, Float)                                                             \
  ROW(Fma, "fma", 3, Float)                            /* a * b + c, rounded once */           \
  ROW(LeadingZeros, "leading_zeros", 1, Integer)       /* within the type's own width */       \
  ROW(PopulationCount, "population_count", 1, Integer) /* within the type's own width */       \
  ROW(ShiftRightArithmetic, "shift_right_arithmetic", 2, Integer) /* logical if unsigned */

enum class Function : uint8_t {
#define RLX_ENUMERATOR(enumerator, name, arity, signature) enumerator,
  RLX_FUNCTIONS(RLX_ENUMERATOR)
#undef RLX_ENUMERATOR
};

struct FunctionTraits {
  std::string_view name;
  int arity;
  Signature signature;
};

inline constexpr std::array kFunctions = {
#define RLX_TRAITS(enumerator, name, arity, signature) \
  FunctionTraits{name, arity, Signature::signature},
    RLX_FUNCTIONS(RLX_TRAITS)
#undef RLX_TRAITS
};

constexpr const FunctionTraits& traitsOf(Function function) {
  return kFunctions[static_cast<size_t>(function)];
}

/// One SSA step. Its result is rounded or wrapped to `type` before anything else reads it.
struct Instruction {
  Function function = Function::Constant;
  ElementType type = ElementType::Float32;  ///< Of the result.
  std::array<uint16_t, 3> operands{};       ///< Value numbers; see Program.
  uint64_t bits = 0;                        ///< Of a Constant: the element as it lies in memory.

  bool operator==(const Instruction&) const = default;
};

/// Values are numbered: first the inputs, then the result of each instruction.
struct Program {
  static constexpr int kMaxOperands = 16;  ///< Inputs and outputs together.
  static constexpr int kMaxInstructions = 96;

  std::vector<ElementType> inputs;
  std::vector<Instruction> instructions;
  std::vector<uint16_t> outputs;  ///< Any value, an input too.

  ElementType typeOf(size_t value) const {
    return value < inputs.size() ? inputs[value] : instructions[value - inputs.size()].type;
  }
  bool operator==(const Program&) const = default;
};

/// Whether `function` takes operands of these types and gives `result`.
bool accepts(Function function, const std::array<ElementType, 3>& operands, ElementType result);

/// Whether every number in the program is in range and every instruction well typed.
bool isValid(const Program& program);

}  // namespace rlx
