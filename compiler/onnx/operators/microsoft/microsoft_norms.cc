// The fused norms of com.microsoft.
#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/quantization.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/microsoft/as_standard.h"
#include "compiler/onnx/operators/microsoft/microsoft.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

/// The mean, which is 0 where the norm subtracts none, and one over the spread, from `axis` on.
Values statisticsOf(Builder& b, Value x, Norm norm, int axis, ElementType element) {
  const std::vector<int> axes = axisRange(axis, x.rank());
  Term mean(b, reduceWidened(b, x, Reduction::Mean, axes));
  if (!norm.subtractsMean) mean = {b, broadcastTo(b, mean.like(0), mean.value().shape())};
  const Term deviations = Term(b, widened(b, x)) - mean;
  const Term variance(b, reduce(b, deviations * deviations, Reduction::Mean, axes));
  return {mean.as(element), (1 / (variance + norm.epsilon).apply(Function::Sqrt)).as(element)};
}

/// Null where the input is absent. A sum may not fit a narrow type that its norm does.
Value wideInput(const OnnxNode& node, Builder& b, size_t index) {
  return node.hasInput(index) ? widened(b, node.input(index)) : Value();
}

template <bool kSubtractsMean>
Values importSkipNormalization(const OnnxNode& node, Builder& b) {
  const Value biased =
      plusOptional(b, widened(b, node.input(0)), wideInput(node, b, kSubtractsMean ? 4 : 3));
  const Value sum = add(b, biased, widened(b, node.input(1)));
  const Value scale = widened(b, node.input(2));
  const Norm norm{kSubtractsMean, node.real("epsilon", 1e-12)};
  const Value y =
      normalize(b, sum, norm, -1, scale, kSubtractsMean ? wideInput(node, b, 3) : Value());
  const Values statistics = node.usesOutput(1) || node.usesOutput(2)
                                ? statisticsOf(b, sum, norm, sum.rank() - 1, Float32)
                                : Values(2);
  const ElementType element = node.input(0).element();
  return {cast(b, y, element), statistics[0], statistics[1], cast(b, sum, element)};
}

Values importSimplifiedNormalization(const OnnxNode& node, Builder& b) {
  const Value y = importAs(node, b, "RMSNormalization", {node.input(0), node.input(1)});
  if (!node.usesOutput(1)) return {y};
  const Norm norm{.subtractsMean = false, .epsilon = node.real("epsilon", 1e-5F)};
  const ElementType stash = node.elementType("stash_type", Float32);
  return {y, statisticsOf(b, node.input(0), norm, node.axis("axis", -1), stash)[1]};
}

/// Its quantized form has the same first eight inputs, and then a scale and a zero point for each
/// of the five tables.
template <bool kIsQuantized>
Values importEmbedLayerNormalization(const OnnxNode& node, Builder& b) {
  const auto real = [&](size_t table, Value x) {
    if (!kIsQuantized) return x;
    return dequantizeByArithmetic(b, x, reshape(b, node.input(table + 6), {}),
                                  reshape(b, node.input(table + 11), {}));
  };
  const auto rowsOf = [&](size_t table, Value ids) {
    return real(table, gather(b, node.input(table), ids, 0));
  };
  const Value ids = node.input(0);
  if (ids.rank() != 2) fail("input_ids must have rank 2, not {}", ids.type().text());
  const Value positions = !kIsQuantized && node.hasInput(8) ? node.input(8) : iota(b, ids.dim(1));
  const Value words = rowsOf(2, ids);
  Value sum = add(b, words, rowsOf(3, positions));
  if (node.hasInput(1)) sum = add(b, sum, rowsOf(4, node.input(1)));

  Value lengths = broadcastTo(b, scalar(b, 0, Int32), {ids.dim(0)});
  if (const Value mask = node.optionalInput(7)) {
    lengths = dropAxes(b, reduce(b, equals({b, mask}, 1).as(Int32), Reduction::Sum, {1}), {1});
  }
  const Norm norm{.epsilon = node.real("epsilon", 1e-12)};
  const Value scale = real(5, node.input(5));
  return {normalize(b, sum, norm, -1, scale, real(6, node.input(6))), lengths, sum};
}

/// With a skip and its bias, which GroupNorm lacks.
Values importGroupNorm(const OnnxNode& node, Builder& b) {
  const Value given = node.input(0);
  if (given.rank() != 4) fail("the input is {}, but must have rank 4", given.type().text());
  const bool isChannelsLast = node.flag("channels_last", true);
  const auto channelsFirst = [&](Value x) { return isChannelsLast ? moveAxis(b, x, -1, 1) : x; };
  const auto asGiven = [&](Value x) {
    return cast(b, isChannelsLast ? moveAxis(b, x, 1, -1) : x, given.element());
  };
  Term sum(b, channelsFirst(widened(b, given)));
  const Shape shape = sum.value().shape();
  const auto perChannel = [&](size_t index) {
    return reshape(b, wideInput(node, b, index), {shape[1], 1, 1});
  };
  if (const Value skip = wideInput(node, b, 3)) {
    sum = sum + (skip.rank() == 2 ? reshape(b, skip, {skip.dim(0), shape[1], 1, 1})
                                  : channelsFirst(skip));
  }
  if (node.hasInput(4)) sum = sum + perChannel(4);

  const int64_t groups = node.integer("groups");
  if (groups < 1) fail("groups must be positive, not {}", groups);
  b.require(isEqual(modulo(shape[1], groups), 0), "{} channels can't be split into {} groups",
            {shape[1], groups});
  const Value grouped =
      sum.reshaped({shape[0], groups, floorDivide(shape[1], groups) * shape[2] * shape[3]});
  const Term normalized(b, normalize(b, grouped, {.epsilon = node.real("epsilon", 1e-5F)}, 2));
  const Term y = normalized.reshaped(shape) * perChannel(1) + perChannel(2);
  return {asGiven(node.flag("activation") ? y.apply(Function::Silu) : y), asGiven(sum)};
}

}  // namespace

OperatorTable microsoftNormOperators() {
  return {
      {kMicrosoftDomain, "EmbedLayerNormalization", importEmbedLayerNormalization<false>},
      {kMicrosoftDomain, "GroupNorm", importGroupNorm},
      {kMicrosoftDomain, "QEmbedLayerNormalization", importEmbedLayerNormalization<true>},
      {kMicrosoftDomain, "SkipGroupNorm", importGroupNorm},
      {kMicrosoftDomain, "SkipLayerNormalization", importSkipNormalization<true>},
      {kMicrosoftDomain, "SkipSimplifiedLayerNormalization", importSkipNormalization<false>},
      // ONNX Runtime defines this one in the default domain.
      {kOnnxDomain, "SimplifiedLayerNormalization", importSimplifiedNormalization},
  };
}

}  // namespace rlx::compiler
