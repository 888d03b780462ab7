#pragma once

#include <optional>

#include "compiler/generation/decoder.h"
#include "compiler/generation/position_table.h"

namespace rlx::compiler {

/// What a decoder shows when it is imported only to be looked at.
struct Survey {
  int64_t vocabulary = 0;
  std::optional<PositionTable> table;
  /// Whether the keys of a prompt's start serve every prompt that starts so.
  bool hasSteadyKeys = false;
  /// Whether it takes no positions, and would count padding among those that it makes.
  bool countsPadding = false;
};

/// Adds nothing to the graph. `memory` is null for a decoder that has no encoder.
Survey surveyDecoder(Builder& b, const Decoder& decoder, const Memory* memory,
                     const SignatureOptions& options);

}  // namespace rlx::compiler
