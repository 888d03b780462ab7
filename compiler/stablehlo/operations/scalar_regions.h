// The regions over scalars that reductions, scatters and sorts have, as builders take them: on
// reals, with each complex number as two.
#pragma once

#include "compiler/compose/scalar_body.h"
#include "compiler/stablehlo/call.h"

namespace rlx::compiler::stablehlo {

ScalarBody::Import onParts(const Body& body);

ScalarBody scalarBody(Builder& b, const Body& body);

/// The arrays in the types that the body takes first, which may be wider than their own.
Arrays promoted(Builder& b, const Arrays& arrays, const Body& body);

/// For a body that takes two tuples with the types of `promoted` arrays.
Combiner combinerOf(Builder& b, const Body& body, const Arrays& arrays);

/// Whether combining with `initial` changes nothing.
bool isIdentity(ScatterMode mode, Value initial);

}  // namespace rlx::compiler::stablehlo
