#include "compiler/generation/decoder.h"

#include <algorithm>
#include <array>

#include "compiler/error.h"
#include "compiler/generation/last_position.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

constexpr std::string_view kExportAdvice =
    "\n  export a decoder-only model with: optimum-cli export onnx --task "
    "text-generation-with-past";

struct KnownInput {
  std::string_view name;
  int rank;  ///< Negative for one element at any rank.
};

constexpr std::array kKnownInputs = {
    KnownInput{"input_ids", 2},         KnownInput{"attention_mask", 2},
    KnownInput{"position_ids", 2},      KnownInput{"cache_position", 1},
    KnownInput{"use_cache_branch", -1}, KnownInput{"num_logits_to_keep", -1},
    KnownInput{"logits_to_keep", -1},
};

bool contains(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

}  // namespace

Decoder::Decoder(const OpenModel& model, const SignatureOptions& options)
    : model_(model), options_(options), tokens_(findInput("input_ids")) {
  refuseOtherKinds();
  const std::optional<size_t> logits = findOutput("logits");
  if (tokens_ == nullptr || !logits) {
    fail("--generate needs an input \"input_ids\" and an output \"logits\"{}", kExportAdvice);
  }
  logits_ = *logits;
  for (const DeclaredValue& input : model.spec.graph->inputs) classify(input);
  if (caches_.empty()) {
    fail("--generate needs a cache, and the model has no input \"past_key_values.*\"{}",
         kExportAdvice);
  }
  if (const auto* count = std::get_if<int64_t>(&sequenceEntry())) {
    fail("--generate can't read a prompt with a model whose \"input_ids\" has {} column{}{}",
         *count, *count == 1 ? "" : "s", kExportAdvice);
  }
  for (const auto& [name, tensor] : options.constants) {
    // The importer has told of a file's arrays that name nothing in the model.
    const bool isStray =
        options.offeredConstants.contains(name) && !model.spec.graph->initializers.contains(name);
    if (!hasInput(name) && !isStray) fail("--const {}: the model has no input of that name", name);
  }
  for (const auto& [name, bounds] : options.dims) requireSettable(name, bounds);
}

void Decoder::requireSettable(const std::string& dimension, DimBounds bounds) const {
  const auto isIn = [&](const DeclaredValue* input) {
    return std::ranges::count(*input->shape, ShapeEntry(dimension)) > 0;
  };
  if (dimension == "batch" || dimension == "prompt" || isIn(tokens_)) return;
  if (bounds.min == bounds.max && std::ranges::any_of(caches_, isIn, &Cache::input)) return;
  fail(
      "--dim {}: with --generate, the dimensions are \"batch\" and \"prompt\"\n"
      "  bound the whole length with --max-length",
      dimension);
}

void Decoder::refuseOtherKinds() const {
  for (const DeclaredValue& input : model_.spec.graph->inputs) {
    if (!contains(input.name, "encoder") && !input.name.starts_with("decoder_")) continue;
    fail(
        "--generate takes a decoder-only model, but input \"{}\" is that of an encoder-decoder\n"
        "  compile its parts without --generate, and loop over the decoder in the application",
        input.name);
  }
}

const DeclaredValue* Decoder::findInput(std::string_view name) const {
  const std::vector<DeclaredValue>& inputs = model_.spec.graph->inputs;
  const auto found = std::ranges::find(inputs, name, &DeclaredValue::name);
  return found != inputs.end() ? &*found : nullptr;
}

std::optional<size_t> Decoder::findOutput(std::string_view name) const {
  const std::vector<std::string_view>& outputs = model_.schedule.outputs;
  const auto found = std::ranges::find(outputs, name);
  if (found == outputs.end()) return {};
  return found - outputs.begin();
}

void Decoder::classify(const DeclaredValue& input) {
  const auto* known = std::ranges::find(kKnownInputs, input.name, &KnownInput::name);
  const bool isKnown = known != kKnownInputs.end();
  if (isKnown || input.name.starts_with("past")) {
    if (options_.constants.contains(input.name)) {
      fail("--const {}: --generate gives that input its values", input.name);
    }
    if (input.kind != DeclaredValue::Kind::Tensor || !input.shape) {
      fail("--generate needs input \"{}\" to be a tensor of a declared shape", input.name);
    }
    if (!isKnown) {
      caches_.push_back(cacheOf(input));
    } else if (known->rank >= 0 && std::ssize(*input.shape) != known->rank) {
      fail("--generate needs input \"{}\" to have rank {}, not {}", input.name, known->rank,
           input.shape->size());
    }
  } else if (!options_.constants.contains(input.name) &&
             !model_.spec.graph->initializers.contains(input.name) &&
             model_.schedule.lastUse.contains(input.name)) {
    fail("--generate doesn't know what to give input \"{0}\"\n  freeze it: --const {0}=FILE.npy",
         input.name);
  }
}

Decoder::Cache Decoder::cacheOf(const DeclaredValue& input) const {
  std::optional<size_t> output;
  for (const std::string_view prefix : {"past", "past_key_values"}) {
    if (output || !input.name.starts_with(prefix)) continue;
    output = findOutput("present" + input.name.substr(prefix.size()));
  }
  if (!output) {
    fail("--generate finds no \"present\" output for input \"{}\"{}", input.name, kExportAdvice);
  }
  Cache cache{&input, *output, Extents(input.shape->size()), 0};
  for (int axis = 1; axis < std::ssize(*input.shape); ++axis) {
    const ShapeEntry& entry = (*input.shape)[axis];
    const auto* name = std::get_if<std::string>(&entry);
    const auto given = name != nullptr ? options_.dims.find(*name) : options_.dims.end();
    if (name == nullptr) {
      cache.extents[axis] = std::get<int64_t>(entry);
    } else if (given != options_.dims.end() && given->second.min == given->second.max) {
      cache.extents[axis] = given->second.min;
    } else if (cache.axis == 0) {
      cache.axis = axis;
    } else {
      fail(
          "--generate can't tell along which axis input \"{}\" grows\n"
          "  fix its dimensions other than the batch and the sequence: --dim NAME=N",
          input.name);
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

Types Decoder::cacheTypes(Dim batch, Dim length) const {
  Types types;
  for (const Cache& cache : caches_) {
    Shape shape = shapeOf(cache.extents);
    shape.front() = batch;
    shape[cache.axis] = length;
    types.push_back({elementTypeNumbered(cache.input->typeNumber), shape});
  }
  return types;
}

void Decoder::bindInputs(const DecoderInputs& inputs, Scope& scope) const {
  Builder& b = model_.b;
  const auto offer = [&](std::string_view name, Value value) {
    const DeclaredValue* input = findInput(name);
    if (input == nullptr) return;
    if (value.rank() == 0 && input->shape) {
      value = withRank(b, value, static_cast<int>(input->shape->size()));
    }
    scope.items[input->name] = cast(b, value, elementTypeNumbered(input->typeNumber));
  };
  const Dim count = inputs.tokens.dim(1);
  offer("input_ids", inputs.tokens);
  offer("attention_mask", inputs.mask);
  offer("position_ids", inputs.positions);
  offer("cache_position", add(b, iota(b, count), dimScalar(b, inputs.mask.dim(1) - count)));
  offer("use_cache_branch", dimScalar(b, inputs.caches.empty() ? 0 : 1));
  offer("num_logits_to_keep", dimScalar(b, 1));
  offer("logits_to_keep", dimScalar(b, 1));
  for (const auto& [name, tensor] : options_.constants) offer(name, constant(b, tensor));
  const Types empty = cacheTypes(inputs.tokens.dim(0), 0);
  for (size_t index = 0; index < caches_.size(); ++index) {
    const Type& type = empty[index];
    offer(caches_[index].input->name, inputs.caches.empty()
                                          ? broadcastTo(b, scalar(b, 0, type.element), type.shape)
                                          : inputs.caches[index]);
  }
}

DecoderOutputs Decoder::call(const DecoderInputs& inputs) const {
  Builder& b = model_.b;
  const Frame frame{model_.spec.opsets};
  Scope scope{model_.spec.graph.get(), &frame};
  bindInputs(inputs, scope);
  model_.importer.generation = {inputs.mask, inputs.positions};
  const Items results = model_.importer.importGraph(scope, model_.schedule, nullptr);

  const Dim batch = inputs.tokens.dim(0);
  const Value logits = results[logits_].tensor();
  if (!isFloat(logits.element()) || (logits.rank() != 2 && logits.rank() != 3)) {
    fail("--generate needs logits of [batch, sequence, vocabulary], not {}", logits.type().text());
  }
  const Value last = logits.rank() == 3 ? lastPosition(b, logits) : logits;
  DecoderOutputs outputs{cast(b, reshape(b, last, {batch, logits.dim(-1)}), ElementType::Float32)};
  const Dim length = inputs.mask.dim(1);
  const Types types = cacheTypes(batch, length);
  for (size_t index = 0; index < caches_.size(); ++index) {
    const Value present = results[caches_[index].output].tensor();
    const std::string_view name = model_.schedule.outputs[caches_[index].output];
    if (present.element() != types[index].element || present.rank() != types[index].rank()) {
      fail("--generate needs output \"{}\" to be {}, not {}", name, types[index].text(),
           present.type().text());
    }
    const Dim held = present.dim(caches_[index].axis);
    b.require(isEqual(held, length),
              text("--generate needs output \"{}\" to hold all {{}} positions, not {{}}", name),
              {length, held});
    outputs.caches.push_back(reshape(b, present, types[index].shape));
  }
  return outputs;
}

}  // namespace rlx::compiler
