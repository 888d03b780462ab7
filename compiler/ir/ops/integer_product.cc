#include "compiler/ir/ops/integer_product.h"

#include "compiler/ir/ops/quantization.h"

namespace rlx::compiler {

void IntegerProduct::fields(Fields& field) const {
  field("shape", shape);
  if (sliding) {
    sliding->fields(field);
    field("groups", groups);
  }
  if (input) addFields(field, "from", *input);
  if (appliesDynamicScale) field("dynamic_scale", appliesDynamicScale);
  field("weights", weights);
  field("zeros", weightZeros);
  if (offsets) field("offsets", *offsets);
  if (scales) field("scales", *scales);
  if (rounding) {
    addFields(field, "through", *rounding);
    field("back", roundedScale);
  }
  if (residual) addFields(field, "residual", *residual);
  epilogue.fields(field);
  if (result) addFields(field, "to", *result);
}

Types IntegerProduct::infer(TypeRule& rule) const {
  TypeRule::requireElement(rule.operand(0), input ? input->type : ElementType::Float32);
  if (!scales) return {{ElementType::Int32, shape}};
  if (residual) {
    TypeRule::requireElement(rule.operand(Epilogue::kResidual), residual->type);
  } else {
    epilogue.check(rule, {ElementType::Float32, shape});
  }
  return {{result ? result->type : ElementType::Float32, shape}};
}

Value addInPlaceOf(Builder& b, Value old, const IntegerProduct& op, const Values& operands) {
  const std::shared_ptr<const Origin> origin = b.origin();
  b.setOrigin(old.producer()->origin);
  const Value result = b.add(op, operands);
  b.setOrigin(origin);
  return result;
}

}  // namespace rlx::compiler
