// A language model as Hugging Face Optimum exports it, seen as a function of tokens and caches.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/import.h"

namespace rlx::compiler {

/// Tokens that follow those in the caches. The three tensors are int64.
struct DecoderInputs {
  Value tokens;     ///< [batch, count]
  Value positions;  ///< [batch, count]
  Value mask;       ///< [batch, past + count]: 1 for a token and 0 for padding.
  Values caches;    ///< Empty for the prompt.
};

struct DecoderOutputs {
  Value logits;  ///< float32 [batch, vocabulary], of the last position.
  Values caches;
};

class Decoder {
 public:
  /// Throws CompileError, which says what the model lacks.
  Decoder(const OpenModel& model, const SignatureOptions& options);

  /// As the model declares the axes of `input_ids`.
  const ShapeEntry& batchEntry() const { return tokens_->shape->front(); }
  const ShapeEntry& sequenceEntry() const { return tokens_->shape->back(); }
  bool hasInput(std::string_view name) const { return findInput(name) != nullptr; }
  Types cacheTypes(Dim batch, Dim length) const;

  /// Imports the model where the builder stands. All imports share its weights.
  DecoderOutputs call(const DecoderInputs& inputs) const;

 private:
  struct Cache {
    const DeclaredValue* input;
    size_t output;
    Extents extents;  ///< But for the batch, which is axis 0, and the sequence.
    int axis;         ///< Of the sequence.
  };

  const DeclaredValue* findInput(std::string_view name) const;
  std::optional<size_t> findOutput(std::string_view name) const;
  void requireSettable(const std::string& dimension, DimBounds bounds) const;
  void refuseOtherKinds() const;
  void classify(const DeclaredValue& input);
  Cache cacheOf(const DeclaredValue& input) const;
  void bindInputs(const DecoderInputs& inputs, Scope& scope) const;

  const OpenModel& model_;
  const SignatureOptions& options_;
  const DeclaredValue* tokens_;
  size_t logits_ = 0;
  std::vector<Cache> caches_;
};

}  // namespace rlx::compiler
