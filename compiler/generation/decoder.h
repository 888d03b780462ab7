// A decoder as Hugging Face Optimum exports it, seen as a function of tokens and caches.
#pragma once

#include <string>
#include <vector>

#include "compiler/generation/named_call.h"
#include "compiler/target.h"

namespace rlx::compiler {

/// What a decoder knows of its encoder's input. Axis 0 of each is the batch.
struct Memory {
  Value states;
  Value mask;     ///< int64 [batch, positions]
  Values stores;  ///< The keys and values of cross-attention, once a first call has made them.
};

/// Tokens that follow those in the stores. compiler/ir/ops/cache/cache.h explains stores and slots.
struct DecoderInputs {
  Value tokens;     ///< int64 [rows, count]
  Value positions;  ///< int64 [rows, count]
  Value mask;       ///< int64 [rows, past + count]: 1 for a token and 0 for padding.
  Values stores;    ///< May be left out where there is no past.
  Value slots;      ///< Null: row r has slot r.
  const Memory* memory = nullptr;
  Value sources;  ///< int64 [rows, 1]: each row's place in the memory. Null: row r has place r.
};

struct DecoderOutputs {
  Value logits;  ///< float32 [rows, vocabulary], of the last position.
  /// With the new positions. Where no stores were given, just those positions.
  Values stores;
  Values memoryStores;  ///< Only from a call that has no past.
};

class Decoder {
 public:
  /// `first` reads tokens that have no past, and `later` the others; they may be one model. Throws
  /// CompileError, which says what the models lack.
  Decoder(const OpenModel& first, const OpenModel& later, bool hasEncoder,
          const SignatureOptions& options, const Target& target);

  /// As the model declares the axes of `input_ids`.
  const ShapeEntry& batchEntry() const { return tokens_->shape->front(); }
  const ShapeEntry& sequenceEntry() const { return tokens_->shape->back(); }
  bool takesAnyBatch() const { return std::holds_alternative<std::string>(batchEntry()); }
  bool hasInput(std::string_view name) const { return findInput(first_, name) != nullptr; }
  /// A graph that serves only tokens with a past may have been traced with one, and so may lack
  /// the mask that keeps several from seeing each other.
  bool takesManyAfterPast() const { return &first_ == &later_ && !hasInput("use_cache_branch"); }
  /// Whether --dim may say this of the models' own dimension of that name.
  bool admits(const std::string& dimension, DimBounds bounds) const;

  Types storeTypes(Dim slots, Dim capacity) const;
  std::vector<int> positionAxes() const;

  DecoderOutputs call(const DecoderInputs& inputs) const;

 private:
  struct Cache {
    const DeclaredValue* input;
    std::string output;
    Extents extents;  ///< But for the batch, which is axis 0, and the positions.
    int axis;         ///< Of the positions.

    Type type(Dim rows, Dim length) const;
  };

  void classify(const OpenModel& model, const DeclaredValue& input, bool hasEncoder);
  Cache cacheOf(const DeclaredValue& input) const;
  ElementType storedElement(ElementType element) const;
  void offerText(NamedCall& call, const DecoderInputs& inputs) const;
  void offerMemory(NamedCall& call, const DecoderInputs& inputs, bool isFirst) const;
  Value lastLogits(Value logits, Dim rows) const;
  /// The model's output, required to hold `length` positions.
  Value presentOf(const NamedCall& call, const Cache& cache, Dim rows, Dim length) const;
  Value storeAfter(Value past, Value present) const;

  const OpenModel& first_;
  const OpenModel& later_;
  Builder& b_;
  const SignatureOptions& options_;
  const Target& target_;
  const DeclaredValue* tokens_;
  std::vector<Cache> caches_;
  std::vector<Cache> memoryCaches_;
};

}  // namespace rlx::compiler
