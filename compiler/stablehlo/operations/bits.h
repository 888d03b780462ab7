#pragma once

#include "compiler/compose/term.h"

namespace rlx::compiler::stablehlo {

/// Throws CompileError if there is none of that width.
ElementType integerType(int bits, bool isSigned);

/// The bits of x, as an integer of its width.
Term bitsOf(Term x, bool isSigned);
Term withBits(Term bits, ElementType element);

/// Whether a float's sign bit is set, as it is for -0.
Term hasSignBit(Term x);
/// Integers that are ordered as IEEE 754's total order has the floats x.
Term totalOrderKey(Term x);

Term applied(Function function, Term x, Operand y);
/// An integer of the type of `like`, with the low bits of `pattern`.
Term integerLike(Term like, uint64_t pattern);

}  // namespace rlx::compiler::stablehlo
