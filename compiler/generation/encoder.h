#pragma once

#include <utility>
#include <vector>

#include "compiler/generation/decoder.h"

namespace rlx::compiler {

/// The encoder of an encoder-decoder. Its inputs are the plan's, under their own names.
class Encoder {
 public:
  /// Adds the inputs, but for `attention_mask`, to the graph. Throws CompileError where the model
  /// is no encoder.
  Encoder(const OpenModel& model, const SignatureOptions& options);

  /// The first two extents of its first input: the batch and, if it takes a mask, the positions.
  Shape leadingShape() const;
  bool takesMask() const { return findInput(model_, "attention_mask") != nullptr; }
  bool hasDimension(const std::string& name) const { return dims_.contains(name); }

  /// `mask` is bool of the leading shape, or null where it takes none.
  Memory encode(Value mask) const;

 private:
  Dim extentOf(const DeclaredValue& input, size_t axis);

  const OpenModel& model_;
  const SignatureOptions& options_;
  std::vector<std::pair<std::string, Value>> inputs_;
  std::map<std::string, Dim> dims_;
};

}  // namespace rlx::compiler
