// A float16 in an imported graph says how a value may be stored, not that it must be rounded: its
// author checked the model on an engine that keeps float32 between nodes. Only `roundedCast`, the
// graph's outputs and what reads the bits do round. See passes/simplify/keep_float32.cc.
#pragma once

#include <optional>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// As `cast`, but the result is rounded whatever reads it.
Value roundedCast(Builder& b, Value x, ElementType element);
/// Whether `roundedCast` made it, with a result of float16.
bool isRoundedCast(const Op& op);

bool hasFloat16(const Values& values);
/// Whether the primitive shows the bits of its operands, and so takes only their own type.
bool readsBits(const Op& op);
/// Whether it gives the same numbers for float16 operands as for those widened.
bool isExactOnFloat16(const Op& op, const Values& operands);
/// The primitive that takes and gives float32 where this one has float16.
Op inFloat32(const Op& op);

/// For an importer, which must not round constants either: the results of a primitive on constants,
/// as a cast of float32 constants where float16 doesn't hold them. Empty where nothing would round.
std::optional<Values> foldInFloat32(Builder& b, const Op& op, const Values& operands,
                                    const Types& results);
/// Whether the primitive is such a cast.
bool isInexactCast(const Op& op, const Values& operands);

}  // namespace rlx::compiler
