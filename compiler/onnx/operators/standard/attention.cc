// Attention and RotaryEmbedding of the default domain.
#include <array>
#include <limits>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/standard/heads.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Value headsOf(const OnnxNode& node, Builder& b, size_t index, std::string_view countName) {
  const Value x = node.input(index);
  if (x.rank() != 3 && x.rank() != 4) {
    fail("input {} must have rank 3 or 4, not {}", index, x.type().text());
  }
  return x.rank() == 3 ? splitHeads(b, x, node.integer(countName)) : x;
}

void addGivenMask(const OnnxNode& node, Builder& b, Dim keys, ScoreRecipe& recipe) {
  Value mask = withRank(b, node.input(3), 4);
  const bool isBool = mask.element() == ElementType::Bool;
  if (!isBool) mask = cast(b, mask, computeTypeOf(node.input(0).element()));
  // From opset 24 a mask may stop short of the keys, and hides the rest.
  if (node.opset() >= 24 && mask.dim(3) != keys) {
    const Value fill = scalarLike(b, isBool ? 0 : -std::numeric_limits<double>::infinity(), mask);
    mask = pad(b, mask, fill, Shape(4, 0), {0, 0, 0, keys - mask.dim(3)});
  }
  (isBool ? recipe.conditions : recipe.biases).push_back(mask);
}

Values importAttention(const OnnxNode& node, Builder& b) {
  if (node.hasInput(4) != node.hasInput(5)) fail("past_key and past_value must be given together");
  const Value q = headsOf(node, b, 0, "q_num_heads");
  const Value k = appendToPast(b, node.optionalInput(4), headsOf(node, b, 1, "kv_num_heads"));
  const Value v = appendToPast(b, node.optionalInput(5), headsOf(node, b, 2, "kv_num_heads"));
  const Value lengths = node.opset() >= 24 ? node.optionalInput(6) : Value();

  ScoreRecipe recipe{.cap = node.real("softcap", 0),
                     .zeroesEmptyRows = node.hasInput(3) || lengths};
  if (node.has("scale")) recipe.scale = node.real("scale");
  if (node.hasInput(3)) addGivenMask(node, b, k.dim(2), recipe);
  const Value keys = keyPositions(b, k.dim(2));
  if (lengths) recipe.conditions.push_back(less(b, keys, perBatch(b, lengths)));
  if (node.flag("is_causal")) {
    Value first = dimScalar(b, node.hasInput(4) ? node.input(4).dim(2) : 0);
    if (lengths && !node.hasInput(4)) first = subtract(b, lengths, dimScalar(b, q.dim(2)));
    recipe.conditions.push_back(
        applyFunction(b, Function::LessOrEqual, {keys, queryPositions(b, q.dim(2), first)}));
  }
  const bool wantsDouble =
      node.elementType("softmax_precision", q.element()) == ElementType::Float64;
  const auto precise = [&](Value x) { return wantsDouble ? cast(b, x, ElementType::Float64) : x; };
  const SpelledAttention steps = spellAttention(b, precise(q), precise(k), precise(v), recipe);

  const Value y = cast(b, steps.result, q.element());
  const std::array stages = {steps.scaled, steps.capped, steps.masked, steps.weights};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) fail("qk_matmul_output_mode {} is unknown", stage);
  return {node.input(0).rank() == 3 ? mergeHeads(b, y) : y, k, v,
          cast(b, stages[stage], q.element())};
}

Value importRotaryEmbedding(const OnnxNode& node, Builder& b) {
  const Value x = headsOf(node, b, 0, "num_heads");
  const int64_t declared = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = floorDivide(declared != 0 ? declared : x.dim(3), 2);
  const auto table = [&](size_t index) {
    Value rows = node.input(index);
    if (node.hasInput(3)) rows = gather(b, rows, node.input(3), 0);
    if (rows.rank() != 3) fail("expected [batch, sequence, angles], not {}", rows.type().text());
    b.require(isEqual(rows.dim(2), pairs), "{} angles are given for {} pairs",
              {rows.dim(2), pairs});
    return reshape(b, rows, {rows.dim(0), 1, rows.dim(1), pairs});
  };
  const Value cosines = table(1);
  const Value y = rotatePairs(b, x, cosines, table(2), node.flag("interleaved"));
  return node.input(0).rank() == 3 ? mergeHeads(b, y) : y;
}

}  // namespace

OperatorTable attentionOperators() {
  return {{kOnnxDomain, "Attention", importAttention},
          {kOnnxDomain, "RotaryEmbedding", importRotaryEmbedding}};
}

}  // namespace rlx::compiler
