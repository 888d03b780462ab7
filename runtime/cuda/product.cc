#include "runtime/cuda/product.h"

#include "runtime/thunks/checks/dense_operands.h"

namespace rlx::runtime {

void ProductOperands::bindEpilogue(const fb::Epilogue* fields, Binder& binder) {
  if (fields == nullptr) return;
  require(fields->program() == nullptr, "an epilogue without a program");
  lowest = fields->lowest();
  highest = fields->highest();
  const Addends addends = bindAddends(*fields, binder, y, y.type, y.type);
  bias = addends.bias;
  residual = addends.residual;
}

}  // namespace rlx::runtime
