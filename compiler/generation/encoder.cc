#include "compiler/generation/encoder.h"

#include "compiler/error.h"
#include "compiler/generation/position_table.h"
#include "compiler/generation/request.h"
#include "compiler/generation/tallies.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// int64 [batch, positions, 1]: they turn each row until it starts with a token, since an encoder
/// may count padding among its positions.
Value placesWithPaddingLast(Term mask) {
  Builder& b = mask.builder();
  const Dim length = mask.value().dim(1);
  const Term isLeading = equals({b, cumulativeSum(b, mask.as(ElementType::Int64), 1)}, 0);
  const Value shift = reduce(b, isLeading.as(ElementType::Int64), Reduction::Sum, {1});
  return unsqueeze(b, (countTo(b, length) + shift) % integerOf(b, length), 2);
}

}  // namespace

Encoder::Encoder(const OpenModel& model, const SignatureOptions& options)
    : model_(model), options_(options) {
  for (const DeclaredValue& input : model.spec.graph->inputs) {
    if (input.name == "attention_mask" || !needsValue(model, input, options)) continue;
    if (input.kind != DeclaredValue::Kind::Tensor || !input.shape || input.shape->size() < 2) {
      fail("--generate needs the encoder's input \"{}\" to be a tensor of [batch, ...]",
           input.name);
    }
    Type type{elementTypeNumbered(input.typeNumber), {}};
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      type.shape.push_back(extentOf(input, axis));
    }
    inputs_.emplace_back(input.name, model.b.addInput({input.name}, type));
  }
  if (inputs_.empty()) fail("--generate needs the encoder to have an input");
}

Dim Encoder::extentOf(const DeclaredValue& input, size_t axis) {
  if (axis == 0 && !inputs_.empty()) return leadingShape().front();
  const ShapeEntry& entry = (*input.shape)[axis];
  const auto* declared = std::get_if<std::string>(&entry);
  if (declared == nullptr) return std::get<int64_t>(entry);
  const std::string name = declared->empty() ? text("{}_dim{}", input.name, axis) : *declared;
  const auto [known, isNew] = dims_.try_emplace(name);
  if (isNew) known->second = inputExtent(model_.b, axis == 0 ? "batch" : name, entry, options_);
  return known->second;
}

Shape Encoder::leadingShape() const {
  const Value first = inputs_.front().second;
  return {first.dim(0), first.dim(1)};
}

Memory Encoder::encode(Value mask) const {
  Builder& b = model_.b;
  const std::shared_ptr<const Origin> origin = b.origin();
  NamedCall call(model_, options_);
  const Value places = mask ? placesWithPaddingLast({b, mask}) : Value();
  if (mask) mask = gatherTuples(b, mask, places, 1);
  for (auto [name, value] : inputs_) {
    if (mask && value.dim(1) == mask.dim(1)) value = gatherTuples(b, value, places, 1);
    // Padding may be any number.
    if (mask && name == "input_ids") value = where(b, mask, value, scalarLike(b, 0, value));
    call.offer(name, value);
  }
  if (mask) call.offer("attention_mask", mask);
  call.import();
  b.setOrigin(origin);
  const auto& [firstName, first] = inputs_.front();
  const std::optional<PositionTable> table = findPositionTable(b.graph().body(), first);
  if (table && firstName == "input_ids") {
    b.require(isAtMost(first.dim(1), table->positions),
              text("input_ids is too long: it has {{}} tokens, and the encoder has {} positions",
                   table->positions),
              {first.dim(1)});
  }
  const std::string_view usual = "last_hidden_state";
  Value states = call.result(findOutput(model_, usual) ? usual : model_.schedule.outputs.front());
  if (states.rank() != 3) {
    fail("--generate needs the encoder to give [batch, sequence, width], not {}",
         states.type().text());
  }
  states = reshape(b, states, {leadingShape().front(), states.dim(1), states.dim(2)});
  return {states, mask ? cast(b, mask, ElementType::Int64)
                       : broadcastTo(b, dimScalar(b, 1), {states.dim(0), states.dim(1)})};
}

}  // namespace rlx::compiler
