#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// logits[:, -1, :] of [batch, sequence, vocabulary]. Where a matrix product gives the logits, with
/// or without elementwise steps after it, only those rows of it are computed.
Value lastPosition(Builder& b, Value logits);

}  // namespace rlx::compiler
