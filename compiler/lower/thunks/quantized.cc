// Integer products, with their weights packed.
#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/integer_product.h"
#include "compiler/lower/thunks/dense.h"
#include "compiler/lower/thunks/families.h"
#include "kernels/cpu/integer/weights.h"
#include "kernels/cpu/integer/winograd.h"

namespace rlx::compiler {
namespace {

/// Plans hold signed weights: unsigned ones, and their zero points, are moved down by this.
int32_t shiftOf(const Tensor& weights) {
  return weights.type() == ElementType::Uint8 ? 128 : 0;
}

std::vector<int8_t> signedValues(const Tensor& weights) {
  std::vector<int8_t> values(weights.count());
  weights.copyTo(values.data());
  if (const int32_t shift = shiftOf(weights)) {
    for (int8_t& value : values) value = static_cast<int8_t>(value - shift);
  }
  return values;
}

std::vector<int32_t> signedZeros(const IntegerProduct& op) {
  std::vector<int32_t> zeros;
  for (const int64_t zero : op.weightZeros.integers()) {
    zeros.push_back(static_cast<int32_t>(zero) - shiftOf(op.weights));
  }
  return zeros;
}

cpu::FilterShape filterOf(const IntegerProduct& op) {
  const auto channels = std::span(op.weights.shape()).last(2);
  return {op.weights.count() / (channels[0] * channels[1]), op.groups, channels[0],
          channels[1] / op.groups};
}

/// Null where they would not be used, or would not give exact sums.
OperandOffset winogradWeights(const Node& node, const IntegerProduct& op, Lowering& lowering) {
  const cpu::FilterShape filter = filterOf(op);
  const std::vector<int32_t> zeros = signedZeros(op);
  if (!lowering.options().winograd || op.sliding->rank() != 2 ||
      !cpu::integer::gainsFromWinograd(typicalWindow(node, *op.sliding, op.weights), filter) ||
      !cpu::integer::staysExactInWinograd(filter, signedValues(op.weights).data(), zeros)) {
    return {};
  }
  const auto transform = [filter, zeros, weights = op.weights](std::span<std::byte> bytes) {
    cpu::integer::transformWinogradWeights(filter, signedValues(weights).data(), zeros,
                                           reinterpret_cast<int16_t*>(bytes.data()));
  };
  return lowering.read(lowering.weights(
      {ElementType::Int16, {cpu::integer::winogradElements(filter)}},
      text("integer winograd {} {}", op.weights.identity(), op.weightZeros.identity()), transform));
}

View packedWeights(const IntegerProduct& op, const std::vector<int32_t>& zeros,
                   Lowering& lowering) {
  const cpu::FilterShape filter = filterOf(op);
  const auto pack = [filter, zeros, weights = op.weights](std::span<std::byte> bytes) {
    cpu::integer::packWeights(filter, signedValues(weights).data(), zeros, bytes.data());
  };
  const int64_t words = cpu::integer::WeightLayout(filter).bytes / int64_t{sizeof(uint64_t)};
  return lowering.weights(
      {ElementType::Uint64, {words}},
      text("integers {} {} {}", op.groups, op.weights.identity(), op.weightZeros.identity()), pack);
}

class StoredQuantization {
 public:
  explicit StoredQuantization(const std::optional<Quantization>& value) {
    if (value) stored_.emplace(value->scale, value->zero, static_cast<uint8_t>(value->type));
  }
  const fb::Quantization* get() const { return stored_ ? &*stored_ : nullptr; }

 private:
  std::optional<fb::Quantization> stored_;
};

flatbuffers::Offset<fb::IntegerProduct> productTable(const Node& node, const IntegerProduct& op,
                                                     Lowering& lowering) {
  const std::vector<int32_t> zeros = signedZeros(op);
  std::optional<Tensor> storedZeros;
  if (std::ranges::count(zeros, 0) != std::ssize(zeros)) {
    storedZeros = Tensor::copyOf(ElementType::Int32, {std::ssize(zeros)}, zeros.data());
  }
  const auto read = [&](const std::optional<Tensor>& columns) {
    return columns ? lowering.read(lowering.weights(columns->dense())) : OperandOffset();
  };

  const View input = lowering.input(node.operand(0), Layout::Dense);
  const auto epilogue = epilogueTable(node, lowering);
  const View output = lowering.output(node.result(), Layout::Rows, {Epilogue::kResidual});
  const OperandOffset x = lowering.read(input);
  const OperandOffset weights = lowering.read(packedWeights(op, zeros, lowering));
  const OperandOffset weightZeros = read(storedZeros);
  const OperandOffset offsets = read(op.offsets);
  const OperandOffset scales = read(op.scales);
  return fb::CreateIntegerProduct(
      lowering.flatBuffer(), x, StoredQuantization(op.input).get(), op.appliesDynamicScale, weights,
      weightZeros, offsets, scales, StoredQuantization(op.rounding).get(), op.roundedScale,
      StoredQuantization(op.residual).get(), StoredQuantization(op.result).get(), epilogue,
      lowering.write(output));
}

}  // namespace

void lowerPrimitive(const Node& node, const IntegerProduct& op, Lowering& lowering) {
  const auto product = productTable(node, op, lowering);
  if (op.sliding) {
    const auto window = windowTables(shapeOf(op.weights.shape()), *op.sliding, lowering);
    const OperandOffset points = winogradWeights(node, op, lowering);
    lowering.emit(fb::CreateIntegerConvolutionDirect(lowering.flatBuffer(), product, &window,
                                                     op.groups, points));
  } else {
    lowering.emit(fb::CreateIntegerMatMul(lowering.flatBuffer(), product));
  }
}

}  // namespace rlx::compiler
