#include "compiler/generation/decoder.h"

#include <algorithm>
#include <array>

#include "compiler/error.h"
#include "compiler/generation/last_position.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/cache/cache.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/storage.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

constexpr std::string_view kExportAdvice =
    "\n  export the model with its cache, as by: optimum-cli export onnx --task "
    "text-generation-with-past";

struct KnownInput {
  std::string_view name;
  int rank;  ///< Negative for one element at any rank.
};

constexpr std::array kKnownInputs = {
    KnownInput{"input_ids", 2},
    KnownInput{"attention_mask", 2},
    KnownInput{"decoder_attention_mask", 2},
    KnownInput{"position_ids", 2},
    KnownInput{"cache_position", 1},
    KnownInput{"use_cache_branch", -1},
    KnownInput{"num_logits_to_keep", -1},
    KnownInput{"logits_to_keep", -1},
    KnownInput{"encoder_hidden_states", 3},
    KnownInput{"encoder_attention_mask", 2},
};

bool contains(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

void refuseEncoderDecoder(const OpenModel& model) {
  for (const DeclaredValue& input : model.spec.graph->inputs) {
    if (!contains(input.name, "encoder") && !input.name.starts_with("decoder_")) continue;
    fail(
        "input \"{}\" is that of an encoder-decoder, whose encoder --generate needs too\n"
        "  give the folder that Optimum wrote, not one of its files",
        input.name);
  }
}

Value emptyOf(Builder& b, const Type& type) {
  return broadcastTo(b, scalar(b, 0, type.element), type.shape);
}

}  // namespace

Type Decoder::Cache::type(Dim rows, Dim length) const {
  Shape shape = shapeOf(extents);
  shape.front() = rows;
  shape[axis] = length;
  return {elementTypeNumbered(input->typeNumber), shape};
}

Decoder::Decoder(const OpenModel& first, const OpenModel& later, bool hasEncoder,
                 const SignatureOptions& options, const Target& target)
    : first_(first),
      later_(later),
      b_(first.b),
      options_(options),
      target_(target),
      tokens_(findInput(first, "input_ids")) {
  for (const OpenModel* model : {&first, &later}) {
    if (!hasEncoder) refuseEncoderDecoder(*model);
    if (findInput(*model, "input_ids") == nullptr || !findOutput(*model, "logits")) {
      fail("--generate needs an input \"input_ids\" and an output \"logits\"{}", kExportAdvice);
    }
    for (const DeclaredValue& input : model->spec.graph->inputs)
      classify(*model, input, hasEncoder);
    if (&first == &later) break;
  }
  if (caches_.empty()) {
    fail("--generate needs a cache, and the model has no input \"past_key_values.*\"{}",
         kExportAdvice);
  }
  if (const auto* count = std::get_if<int64_t>(&sequenceEntry())) {
    fail("--generate can't read a prompt with a model whose \"input_ids\" has {} column{}{}",
         *count, *count == 1 ? "" : "s", kExportAdvice);
  }
  if (!memoryCaches_.empty() && takesManyAfterPast()) {
    fail("--generate finds no decoder that makes \"{}\"\n  add decoder_model.onnx to the folder",
         memoryCaches_.front().output);
  }
}

bool Decoder::admits(const std::string& dimension, DimBounds bounds) const {
  const auto isIn = [&](const DeclaredValue* input) {
    return std::ranges::count(*input->shape, ShapeEntry(dimension)) > 0;
  };
  return isIn(tokens_) ||
         (bounds.min == bounds.max && std::ranges::any_of(caches_, isIn, &Cache::input));
}

void Decoder::classify(const OpenModel& model, const DeclaredValue& input, bool hasEncoder) {
  const auto* known = std::ranges::find(kKnownInputs, input.name, &KnownInput::name);
  const bool isKnown = known != kKnownInputs.end();
  if (!isKnown && !input.name.starts_with("past")) {
    if (!needsValue(model, input, options_)) return;
    fail("--generate doesn't know what to give input \"{0}\"\n  freeze it: --const {0}=FILE.npy",
         input.name);
  }
  if (options_.constants.contains(input.name)) {
    fail("--const {}: --generate gives that input its values", input.name);
  }
  if (input.kind != DeclaredValue::Kind::Tensor || !input.shape) {
    fail("--generate needs input \"{}\" to be a tensor of a declared shape", input.name);
  }
  if (isKnown && known->rank >= 0 && std::ssize(*input.shape) != known->rank) {
    fail("--generate needs input \"{}\" to have rank {}, not {}", input.name, known->rank,
         input.shape->size());
  }
  if (isKnown || &model != &later_) return;
  const bool isOfMemory = hasEncoder && contains(input.name, "encoder");
  const Cache& cache = (isOfMemory ? memoryCaches_ : caches_).emplace_back(cacheOf(input));
  if (!isOfMemory && !findOutput(later_, cache.output)) {
    fail("--generate finds no output \"{}\" in the decoder with a past", cache.output);
  }
}

Decoder::Cache Decoder::cacheOf(const DeclaredValue& input) const {
  Cache cache{&input, {}, Extents(input.shape->size()), 0};
  for (const std::string_view prefix : {"past_key_values", "past"}) {
    if (!input.name.starts_with(prefix)) continue;
    const std::string output = "present" + input.name.substr(prefix.size());
    if (findOutput(first_, output)) cache.output = output;
  }
  if (cache.output.empty()) {
    fail("--generate finds no \"present\" output for input \"{}\"{}", input.name, kExportAdvice);
  }
  for (int axis = 1; axis < std::ssize(*input.shape); ++axis) {
    const ShapeEntry& entry = (*input.shape)[axis];
    const auto* name = std::get_if<std::string>(&entry);
    const auto given = name != nullptr ? options_.dims.find(*name) : options_.dims.end();
    // The encoder's positions are no less its positions for being fixed.
    const bool isFixed = given != options_.dims.end() && given->second.min == given->second.max &&
                         !contains(*name, "encoder");
    if (name == nullptr) {
      cache.extents[axis] = std::get<int64_t>(entry);
    } else if (isFixed) {
      cache.extents[axis] = given->second.min;
    } else if (cache.axis == 0) {
      cache.axis = axis;
    } else {
      fail(
          "--generate can't tell whether input \"{0}\" grows along \"{1}\" or \"{2}\"\n"
          "  fix the one that isn't the sequence, as in --dim {2}=N",
          input.name, std::get<std::string>((*input.shape)[cache.axis]), *name);
    }
  }
  if (cache.axis == 0) {
    fail("--generate needs a cache that grows, but input \"{}\" has a fixed length{}", input.name,
         kExportAdvice);
  }
  const auto* first = std::get_if<std::string>(&input.shape->front());
  if (first != nullptr && contains(*first, "heads")) {
    fail("--generate needs the batch alone as the first axis of input \"{}\", not \"{}\"{}",
         input.name, *first, kExportAdvice);
  }
  return cache;
}

/// A device's attention rounds its keys and values, which would be done again for each token.
ElementType Decoder::storedElement(ElementType element) const {
  if (!target_.isCuda() || element != ElementType::Float32) return element;
  if (target_.precision == Precision::Float16) return ElementType::Float16;
  return target_.precision == Precision::Bfloat16 ? ElementType::Bfloat16 : element;
}

Types Decoder::storeTypes(Dim slots, Dim capacity) const {
  Types types;
  for (const Cache& cache : caches_) {
    Type& type = types.emplace_back(cache.type(slots, capacity));
    type.element = storedElement(type.element);
  }
  return types;
}

std::vector<int> Decoder::positionAxes() const {
  std::vector<int> axes;
  axes.reserve(caches_.size());
  for (const Cache& cache : caches_) axes.push_back(cache.axis);
  return axes;
}

void Decoder::offerText(NamedCall& call, const DecoderInputs& inputs) const {
  const Dim count = inputs.tokens.dim(1);
  const Dim past = inputs.mask.dim(1) - count;
  call.offer("input_ids", inputs.tokens);
  call.offer("attention_mask", inputs.mask);
  call.offer("decoder_attention_mask", inputs.mask);
  call.offer("position_ids", inputs.positions);
  call.offer("cache_position", add(b_, iota(b_, count), dimScalar(b_, past)));
  call.offer("use_cache_branch", dimScalar(b_, past == 0 ? 0 : 1));
  call.offer("num_logits_to_keep", dimScalar(b_, 1));
  call.offer("logits_to_keep", dimScalar(b_, 1));
}

void Decoder::offerMemory(NamedCall& call, const DecoderInputs& inputs, bool isFirst) const {
  const Memory& memory = *inputs.memory;
  const Dim rows = inputs.tokens.dim(0);
  const auto ofRows = [&](Value store, int axis, ElementType element) {
    return cachePart(b_, {axis, rows, store.dim(axis), element}, store, inputs.sources);
  };
  const bool picks = static_cast<bool>(inputs.sources);
  call.offer("encoder_hidden_states",
             picks ? ofRows(memory.states, 1, memory.states.element()) : memory.states);
  call.offer("encoder_attention_mask",
             picks ? gather(b_, memory.mask, squeeze(b_, inputs.sources, 1), 0) : memory.mask);
  for (size_t index = 0; index < memoryCaches_.size(); ++index) {
    const Cache& cache = memoryCaches_[index];
    const Type empty = cache.type(rows, 0);
    call.offer(cache.input->name, isFirst
                                      ? emptyOf(b_, empty)
                                      : ofRows(memory.stores[index], cache.axis, empty.element));
  }
}

Value Decoder::lastLogits(Value logits, Dim rows) const {
  if (!isFloat(logits.element()) || (logits.rank() != 2 && logits.rank() != 3) ||
      !logits.dim(-1).isConstant() || logits.dim(-1) == 0) {
    fail("--generate needs logits of [batch, sequence, vocabulary], not {}", logits.type().text());
  }
  const Value last = logits.rank() == 3 ? lastPosition(b_, logits) : logits;
  return cast(b_, reshape(b_, last, {rows, logits.dim(-1)}), ElementType::Float32);
}

Value Decoder::presentOf(const NamedCall& call, const Cache& cache, Dim rows, Dim length) const {
  const Value present = call.result(cache.output);
  const Type type = cache.type(rows, length);
  if (present.element() != type.element || present.rank() != type.rank()) {
    fail("--generate needs output \"{}\" to be {}, not {}", cache.output, type.text(),
         present.type().text());
  }
  const Dim held = present.dim(cache.axis);
  b_.require(
      isEqual(held, length),
      text("--generate needs output \"{}\" to hold all {{}} positions, not {{}}", cache.output),
      {length, held});
  return reshape(b_, present, type.shape);
}

Value Decoder::storeAfter(Value past, Value present) const {
  const CachePart& before = *producedBy<CachePart>(past);
  const Node& reading = *past.producer();
  Value whole = present;
  while (producedBy<Reshape>(whole) != nullptr) whole = whole.producer()->operand(0);
  // A model that joins its new positions to the past has written them already.
  if (producedBy<CachePart>(whole) == nullptr ||
      whole.producer()->operand(0).type() != reading.operand(0).type()) {
    const Dim count = present.dim(before.axis) - before.length;
    whole = extendCachePart(b_, past, sliceAxis(b_, present, before.axis, before.length, count));
  }
  return whole.producer()->operand(0);
}

DecoderOutputs Decoder::call(const DecoderInputs& inputs) const {
  const std::shared_ptr<const Origin> origin = b_.origin();
  const Dim rows = inputs.tokens.dim(0);
  const Dim length = inputs.mask.dim(1);
  const Dim past = length - inputs.tokens.dim(1);
  const bool isFirst = past == 0;
  const OpenModel& model = isFirst ? first_ : later_;
  NamedCall call(model, options_);
  offerText(call, inputs);
  if (inputs.memory != nullptr) offerMemory(call, inputs, isFirst);
  Values pasts;
  for (size_t index = 0; index < caches_.size(); ++index) {
    const Cache& cache = caches_[index];
    const Type type = cache.type(rows, past);
    if (!inputs.stores.empty()) {
      pasts.push_back(cachePart(b_, {cache.axis, rows, past, type.element}, inputs.stores[index],
                                inputs.slots));
    }
    call.offer(cache.input->name, isFirst ? emptyOf(b_, type) : pasts.back());
  }
  model.importer.generation = {inputs.mask, inputs.positions};
  call.import();
  b_.setOrigin(origin);

  DecoderOutputs outputs{lastLogits(call.result("logits"), rows)};
  for (size_t index = 0; index < caches_.size(); ++index) {
    const Value present = presentOf(call, caches_[index], rows, length);
    outputs.stores.push_back(pasts.empty() ? present : storeAfter(pasts[index], present));
  }
  for (size_t index = 0; isFirst && index < memoryCaches_.size(); ++index) {
    const Value present = presentOf(call, memoryCaches_[index], rows, inputs.memory->states.dim(1));
    // Each token reads it a head at a time, which the projection that made it doesn't suit.
    const Value dense = b_.add(Unfilled{{storedElement(present.element()), present.shape()}}, {});
    outputs.memoryStores.push_back(
        updateSlice(b_, dense, cast(b_, present, dense.element()), Shape(dense.rank(), 0)));
  }
  return outputs;
}

}  // namespace rlx::compiler
