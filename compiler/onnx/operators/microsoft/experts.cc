// MoE and QMoE: mixtures of experts. An expert sees only the tokens that chose it.
#include <algorithm>
#include <array>
#include <numeric>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/microsoft/coded_matrix.h"
#include "compiler/onnx/operators/microsoft/microsoft.h"
#include "compiler/onnx/operators/standard/grouped.h"
#include "compiler/onnx/operators/standard/packed/packed.h"

namespace rlx::compiler {
namespace {

/// One product of all experts. The first axis of each tensor counts them.
struct Layer {
  Value weights;  ///< [experts, columns, depth], which may be packed.
  Value bias;
  Value scales;  ///< Null for weights that are floats.
  Value zeros;
  int64_t bits = 0;
};

/// The layers are the first, the second and the third, which gates the first.
Layer layerOf(const OnnxNode& node, size_t number) {
  if (node.opType() == "MoE")
    return {node.optionalInput(2 + 2 * number), node.optionalInput(3 + 2 * number)};
  const int64_t bits = node.integer(text("fc{}_expert_weight_bits", number + 1),
                                    node.integer("expert_weight_bits", 4));
  if (bits != 2 && bits != 4 && bits != 8)
    fail("weights of {} bits are not supported, only of 2, 4 or 8", bits);
  const size_t first = 2 + 3 * number;
  if (!node.hasInput(first)) return {};
  return {node.input(first), node.optionalInput(first + 2), node.input(first + 1),
          node.optionalInput(11 + number), bits};
}

CodedMatrix codesOf(const OnnxNode& node, Builder& b, const Layer& layer, Dim expert) {
  const Value codes = partOfGroup(b, layer.weights, expert);
  if (!codes.dim(1).isConstant()) fail("the sizes of quantized experts must be fixed");
  const Dim columns = codes.dim(0);
  CodedMatrix matrix{.codes = codes,
                     .scales = partOfGroup(b, layer.scales, expert),
                     .zeros = partOfGroup(b, layer.zeros, expert),
                     .bits = layer.bits,
                     .depth = codes.dim(1).constant() * 8 / layer.bits,
                     .roundsInputs = node.integer("accuracy_level", 0) == 4};
  if (matrix.scales.rank() == 2) {
    const Dim blocks = matrix.scales.dim(1);
    matrix.blockSize = node.integer("block_size", 0);
    if (matrix.blockSize <= 0 && blocks.isConstant())
      matrix.blockSize = matrix.depth / std::max<int64_t>(blocks.constant(), 1);
    if (matrix.blockSize <= 0 || matrix.depth % matrix.blockSize != 0) {
      fail("a depth of {} can't be cut into blocks of {}", matrix.depth, matrix.blockSize);
    }
    const Dim count = matrix.depth / matrix.blockSize;
    matrix.scales = withShape(b, matrix.scales, "an expert's scales", {columns, count});
    if (matrix.zeros) {
      matrix.zeros = withShape(b, matrix.zeros, "an expert's zero points",
                               {columns, ceilDivide(count * layer.bits, 8)});
    }
    return matrix;
  }
  // One scale serves a whole column, and so each of the largest blocks that the kernels have.
  constexpr int64_t kLargestBlock = 128;
  matrix.blockSize = std::gcd(matrix.depth, kLargestBlock);
  const auto repeated = [&](Value perColumn) {
    return broadcastTo(b, reshape(b, perColumn, {columns, 1}),
                       {columns, matrix.depth / matrix.blockSize});
  };
  matrix.scales = repeated(matrix.scales);
  if (matrix.zeros)
    matrix.zeros =
        repeated(cast(b, unpackBytes(b, matrix.zeros, layer.bits, columns), ElementType::Float32));
  return matrix;
}

Term applyLayer(const OnnxNode& node, Builder& b, const Layer& layer, Value rows, Dim expert) {
  const Value y =
      layer.scales
          ? multiplyCoded(b, rows, codesOf(node, b, layer, expert))
          : matMul(b, rows,
                   transpose(b, widened(b, partOfGroup(b, layer.weights, expert)), {1, 0}));
  return {b, layer.bias ? add(b, y, widened(b, partOfGroup(b, layer.bias, expert))) : y};
}

/// `linear` is null unless a third layer gave it.
Term swiglu(const OnnxNode& node, Term gate, Value linear) {
  Builder& b = gate.builder();
  const int64_t fusion = node.integer("swiglu_fusion", 0);
  if (fusion < 0 || fusion > 2) fail("swiglu_fusion is {}, not 0, 1 or 2", fusion);
  if ((fusion == 0) != static_cast<bool>(linear)) {
    fail("swiglu takes fc3_experts_weights if swiglu_fusion is 0, and only then");
  }
  if (!linear) {
    const Dim half = floorDivide(gate.value().dim(1), 2);
    b.require(isEqual(half * 2, gate.value().dim(1)), "a width of {} can't be halved",
              {gate.value().dim(1)});
    const Dim step = fusion == 1 ? 2 : 1;
    linear = sliceAxis(b, gate, 1, fusion == 1 ? 1 : half, half, step);
    gate = {b, sliceAxis(b, gate, 1, 0, half, step)};
  }
  if (node.has("swiglu_limit")) {
    const double limit = node.real("swiglu_limit");
    gate = atMost(gate, limit);
    linear = clamped({b, linear}, -limit, limit);
  }
  return gate * (gate * node.real("activation_alpha", 1)).apply(Function::Sigmoid) *
         (Term(b, linear) + node.real("activation_beta", 0));
}

Term activate(const OnnxNode& node, Term x, Value linear) {
  enum class Kind : uint8_t { Relu, Gelu, Silu, Identity, SwiGlu };
  switch (node.choice<Kind>("activation_type", {{"relu", Kind::Relu},
                                                {"gelu", Kind::Gelu},
                                                {"silu", Kind::Silu},
                                                {"identity", Kind::Identity},
                                                {"swiglu", Kind::SwiGlu}})) {
    case Kind::Relu: x = atLeast(x, 0); break;
    case Kind::Gelu: x = x.apply(Function::GeluTanh); break;
    case Kind::Silu: x = x.apply(Function::Silu); break;
    case Kind::Identity: break;
    case Kind::SwiGlu: return swiglu(node, x, linear);
  }
  return linear ? x * linear : x;
}

/// The weights of the experts that each token chose, and their numbers.
Values route(const OnnxNode& node, Builder& b, Value logits) {
  const Values top = b.addNode(TopK{1, node.integer("k", 1)}, {logits});
  const bool normalizes = node.flag("normalize_routing_weights");
  if (const Value given = node.optionalInput(14)) {
    const Value all = widened(b, withShape(b, given, "router_weights", logits.shape()));
    const Term weights(b, gatherElements(b, all, top[1], 1));
    if (!normalizes) return {weights, top[1]};
    const Term sum(b, reduce(b, weights, Reduction::Sum, {1}));
    return {choose(equals(sum, 0), sum, weights / sum), top[1]};
  }
  // ONNX Runtime's QMoE takes the softmax of the chosen logits alone, whatever the attribute says.
  if (normalizes || node.opType() == "QMoE") return {softmax(b, top[0], 1), top[1]};
  return {gatherElements(b, softmax(b, logits, 1), top[1], 1), top[1]};
}

Value importExperts(const OnnxNode& node, Builder& b) {
  refuseOption(node, "use_sparse_mixer");
  refuseOption(node, "swiglu_limit_after_activation");
  refuseInputsFrom(node, 15, "a scale of float4 or float8 experts");
  node.choiceIndex("quant_type", {"int"});
  if (node.integer("weights_prepacked", -1) == 1) fail("weights_prepacked = 1 is not supported");
  const Value given = node.input(0);
  if (given.rank() != 2 && given.rank() != 3)
    fail("the input is {}, but must have rank 2 or 3", given.type().text());
  const Value x = widened(b, flatten(b, given, given.rank() - 1));
  const std::array layers = {layerOf(node, 0), layerOf(node, 1), layerOf(node, 2)};
  if (!layers[0].weights || !layers[1].weights) fail("it needs the weights of fc1 and fc2");
  const Dim experts = layers[0].weights.dim(0);
  for (const Layer& layer : layers) {
    if (layer.weights && layer.weights.rank() != 3)
      fail("weights are {}, but must have rank 3", layer.weights.type().text());
    for (const Value part : {layer.weights, layer.bias, layer.scales, layer.zeros}) {
      if (part)
        b.require(isEqual(part.dim(0), experts), "an input has {} experts, not {}",
                  {part.dim(0), experts});
    }
  }

  const Values routes =
      route(node, b, widened(b, withShape(b, node.input(1), "router_probs", {x.dim(0), experts})));
  const auto apply = [&](Value rows, Dim expert) -> Value {
    const Term first = applyLayer(node, b, layers[0], rows, expert);
    const Value linear =
        layers[2].weights ? applyLayer(node, b, layers[2], rows, expert).value() : Value();
    return applyLayer(node, b, layers[1], activate(node, first, linear), expert);
  };
  const GroupWork work{
      experts, constantOf(layers[0].weights) != nullptr, {x.element(), {x.dim(1)}}, apply};
  const Term results(b, applyByGroup(b, x, routes[1], work));
  const Value y = reduce(b, results * unsqueeze(b, routes[0], 2), Reduction::Sum, {1});
  return cast(b, reshape(b, y, given.shape()), given.element());
}

}  // namespace

OperatorTable expertOperators() {
  return {{kMicrosoftDomain, "MoE", importExperts}, {kMicrosoftDomain, "QMoE", importExperts}};
}

}  // namespace rlx::compiler
