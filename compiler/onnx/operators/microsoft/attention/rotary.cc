// RotaryEmbedding, and MRotaryEmbedding for positions in space and time.
#include <algorithm>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/microsoft/attention/attention.h"

namespace rlx::compiler {
namespace {

/// For each pair of MRotaryEmbedding, which of the three positions it turns by.
std::vector<int64_t> streamsOf(const OnnxNode& node, Dim pairs) {
  const std::vector<int64_t> sections = node.integers("mrope_section");
  if (sections.size() != 3 || std::ranges::min(sections) < 0 ||
      pairs != Dim(sections[0]) + sections[1] + sections[2]) {
    fail("mrope_section must be three numbers that add up to the {} pairs", pairs.text());
  }
  const bool alternates = node.flag("mrope_layout");
  std::vector<int64_t> streams(pairs.constant());
  for (int64_t pair = 0; pair < pairs.constant(); ++pair) {
    if (alternates) {
      streams[pair] = pair / 3 < sections[pair % 3] ? pair % 3 : 0;
    } else {
      streams[pair] = pair < sections[0] ? 0 : pair < sections[0] + sections[1] ? 1 : 2;
    }
  }
  return streams;
}

/// `positions` is [3, batch, sequence].
Value rotateInSpaceAndTime(const OnnxNode& node, Builder& b, Value x, Dim pairs) {
  const Value positions = withShape(b, node.input(1), "position_ids", {3, x.dim(0), x.dim(2)});
  b.require(isAtMost(pairs, minOf(node.input(2).dim(-1), node.input(3).dim(-1))),
            "too few angles are given for {} pairs", {pairs});
  const Term stream = integerVector(b, streamsOf(node, pairs));
  const auto anglesOf = [&](Value table) {
    if (table.rank() != 2) fail("a table of angles must have rank 2, not {}", table.rank());
    const Value all = sliceAxis(b, gather(b, table, positions, 0), -1, 0, pairs);
    const auto of = [&](int index) {
      return Term(b, moveAxis(b, sliceAxis(b, all, 0, index, 1), 0, 1));
    };
    return choose(equals(stream, 0), of(0), choose(equals(stream, 1), of(1), of(2))) *
           node.real("scale", 1);
  };
  const Value cosines = anglesOf(node.input(2));
  return rotatePairs(b, x, cosines, anglesOf(node.input(3)), node.flag("interleaved"));
}

template <bool kIsMultimodal>
Value importRotaryEmbedding(const OnnxNode& node, Builder& b) {
  if (!kIsMultimodal && node.real("scale", 1) != 1) fail("a scale other than 1 is not supported");
  const Value given = node.input(0);
  const int64_t declared = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = declared != 0 ? declared / 2 : node.input(2).dim(-1);
  Value x = given;
  if (given.rank() != 4) {
    x = splitHeads(b, x,
                   declared != 0 ? node.integer("num_heads") : floorDivide(x.dim(-1), 2 * pairs));
  }
  const Value y = kIsMultimodal
                      ? rotateInSpaceAndTime(node, b, x, pairs)
                      : rotateAt(b, x, givenPositions(b, node.input(1), x.dim(2)), node.input(2),
                                 node.input(3), pairs, node.flag("interleaved"));
  return given.rank() == 4 ? y : mergeHeads(b, y);
}

}  // namespace

Value rotateAt(Builder& b, Value x, Value positions, Value cosines, Value sines, Dim pairs,
               bool pairsNeighbours) {
  const auto rowsOf = [&](Value table) {
    if (table.rank() != 2) fail("a table of angles must have rank 2, not {}", table.rank());
    b.require(isAtMost(pairs, table.dim(1)), "{} angles are given for {} pairs",
              {table.dim(1), pairs});
    return unsqueeze(b, sliceAxis(b, gather(b, table, positions, 0), -1, 0, pairs), 1);
  };
  const Value cosineRows = rowsOf(cosines);
  return rotatePairs(b, x, cosineRows, rowsOf(sines), pairsNeighbours);
}

Value givenPositions(Builder& b, Value ids, Dim length) {
  if (ids.rank() == 2) return ids;
  return add(b, withRank(b, iota(b, length), 2),
             reshape(b, cast(b, ids, ElementType::Int64), {1, 1}));
}

OperatorTable rotaryOperators() {
  return {
      {kMicrosoftDomain, "MRotaryEmbedding", importRotaryEmbedding<true>},
      {kMicrosoftDomain, "RotaryEmbedding", importRotaryEmbedding<false>},
  };
}

}  // namespace rlx::compiler
