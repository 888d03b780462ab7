#include "compiler/passes/simplify/channel_norms.h"

#include <algorithm>

#include "compiler/compose/term.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// Fewer would leave vectors partly empty.
constexpr int64_t kFewestChannels = 16;

/// The image [batch, spatial..., channels] that `value` shows channels first, in any shape.
Value imageBehind(Value value) {
  if (producedBy<Reshape>(value) != nullptr) value = value.producer()->operand(0);
  const auto* transposed = producedBy<Transpose>(value);
  if (transposed == nullptr || value.rank() < 3) return {};
  Permutation channelsFirst = identityPermutation(value.rank() - 1);
  channelsFirst.insert(channelsFirst.begin() + 1, value.rank() - 1);
  return transposed->permutation == channelsFirst ? value.producer()->operand(0) : Value();
}

/// The mean of each group of channels of an image, repeated for each of its channels.
Term groupMeans(Builder& b, Value image, int64_t groups) {
  const Value means = reduce(b, image, Reduction::Mean, axisRange(1, image.rank() - 1));
  const Shape grouped = {image.dim(0), groups, image.dim(-1).constant() / groups};
  if (grouped.back() == 1) return {b, means};
  const Value shared = reduce(b, reshape(b, means, grouped), Reduction::Mean, {2});
  return {b, reshape(b, broadcastTo(b, shared, grouped), means.shape())};
}

/// For a constant with one number for each group.
bool holdsOnly(Value value, double number) {
  const Tensor* tensor = constantOf(value);
  return tensor != nullptr && value.rank() == 3 && value.dim(-1) == 1 &&
         std::ranges::all_of(tensor->withoutRepeats().doubles(),
                             [&](double element) { return element == number; });
}

/// Whether `value` is a Norm's result, perhaps times ones and plus zeros.
bool isBareNorm(Value value, int depth = 2) {
  if (producedBy<Norm>(value) != nullptr) return true;
  const Node* scaled = appliedBy(value, Function::Multiply);
  const Node* step = scaled != nullptr ? scaled : appliedBy(value, Function::Add);
  return depth > 0 && step != nullptr && step->operand(0).type() == value.type() &&
         holdsOnly(step->operand(1), scaled != nullptr ? 1 : 0) &&
         isBareNorm(step->operand(0), depth - 1);
}

/// PyTorch exports a group norm as an instance norm of reshaped groups, whose scale of ones and
/// bias of zeros would keep the image in that shape.
bool dropIdleStep(Rewriter& rewriter, const Node& node) {
  if (node.as<Elementwise>() == nullptr || !isBareNorm(node.result())) return false;
  const Value normalized = rewriter.mapped(node.operand(0));
  if (!imageBehind(normalized)) return false;
  rewriter.replace(node.result(), normalized);
  return true;
}

}  // namespace

bool sinkThroughChannelNorm(Rewriter& rewriter, const Node& node) {
  if (dropIdleStep(rewriter, node)) return true;
  const auto* norm = node.as<Norm>();
  if (norm == nullptr || !norm->subtractsMean || node.operand(1) || node.operand(2)) return false;
  const Value rows = rewriter.mapped(node.operand(0));
  const Value image = imageBehind(rows);
  if (!image || image.element() != ElementType::Float32 || rows.rank() != 3 ||
      rows.dim(0) != image.dim(0) || !rows.dim(1).isConstant() || !image.dim(-1).isConstant()) {
    return false;
  }
  const int64_t channels = image.dim(-1).constant();
  const int64_t groups = rows.dim(1).constant();
  if (channels < kFewestChannels || groups == 0 || channels % groups != 0) return false;

  Builder& b = rewriter.builder();
  const Term pixels(b, image);
  const Term mean = groupMeans(b, image, groups);
  // Written twice, so that neither the variance nor the result has to store the deviations.
  const Term opposite = mean - pixels;
  const Term variance = groupMeans(b, opposite * opposite, groups);
  const Term result = (pixels - mean) * (1 / (variance + norm->epsilon).apply(Function::Sqrt));
  rewriter.replace(node.result(), reshape(b, moveAxis(b, result, -1, 1), rows.shape()));
  return true;
}

}  // namespace rlx::compiler
