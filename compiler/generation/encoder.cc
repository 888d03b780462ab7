#include "compiler/generation/encoder.h"

#include "compiler/error.h"
#include "compiler/generation/request.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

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
  for (const auto& [name, value] : inputs_) {
    // Padding may be any number.
    const bool isPadded = mask && name == "input_ids";
    call.offer(name, isPadded ? where(b, mask, value, scalarLike(b, 0, value)) : value);
  }
  if (mask) call.offer("attention_mask", mask);
  call.import();
  b.setOrigin(origin);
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
