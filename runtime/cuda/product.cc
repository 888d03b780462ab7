#include "runtime/cuda/product.h"

#include "runtime/thunks/window.h"

namespace rlx::runtime {

void ProductOperands::bindEpilogue(const fb::Epilogue* fields, Binder& binder) {
  if (fields == nullptr) return;
  require(fields->program() == nullptr, "an epilogue without a program");
  lowest = fields->lowest();
  highest = fields->highest();
  if (fields->bias() != nullptr) {
    const BoundOperand bound = binder.denseInput(fields->bias());
    require(bound.type == y.type && bound.count == lastExtent(y), "one bias to a column");
    bias = bound.address;
  }
  if (fields->residual() != nullptr) {
    residual = binder.input(fields->residual());
    require(residual.type == y.type && residual.hasShapeOf(y), "a residual like y");
  }
}

}  // namespace rlx::runtime
