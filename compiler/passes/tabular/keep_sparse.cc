#include <algorithm>
#include <cmath>
#include <optional>

#include "compiler/compose/term.h"
#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/tabular/sparse.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/tabular/passes.h"

namespace rlx::compiler {
namespace {

/// A dense product does several columns in the time that a sparse one takes for an entry.
constexpr int64_t kLeastColumnsPerEntry = 8;
/// Tables with an entry for each column are made while compiling.
constexpr int64_t kMostColumns = int64_t{1} << 26;

/// A tensor as rows along its last axis, in the new graph. Of a row's entries for one column, all
/// but one hold that column's background, and so add nothing.
struct Sparse {
  Value columns;  ///< int64[rows, entries]
  Value values;
  /// What the other columns hold: a constant [1, 1] or [1, width].
  Value background;
};

/// 0 unless the value has rows of a constant length.
int64_t widthOf(Value value) {
  if (value.rank() == 0 || !value.dim(-1).isConstant()) return 0;
  return value.dim(-1).constant() <= kMostColumns ? value.dim(-1).constant() : 0;
}

bool isOneRow(Value value) {
  return value.rank() > 0 && value.count() == value.dim(-1);
}

bool hasRowsOf(Value value, Value other) {
  return std::equal(value.shape().begin(), value.shape().end() - 1, other.shape().begin());
}

Value asRows(Builder& b, Value value) {
  return flatten(b, value, value.rank() - 1);
}

bool allAre(Value value, bool (*holds)(double)) {
  const Tensor* tensor = constantOf(value);
  return tensor != nullptr && std::ranges::all_of(tensor->withoutRepeats().doubles(), holds);
}

bool isZero(Value value) {
  return allAre(value, [](double number) { return number == 0; });
}

bool isFinite(Value value) {
  return allAre(value, [](double number) { return std::isfinite(number); });
}

bool countsColumns(Value value) {
  if (!isOneRow(value) || widthOf(value) < 2) return false;
  const Tensor* tensor = constantOf(value);
  if (producedBy<Reshape>(value) != nullptr) value = value.producer()->operand(0);
  if (tensor == nullptr) return producedBy<Iota>(value) != nullptr;
  int64_t next = 0;
  return std::ranges::all_of(tensor->integers(), [&](int64_t number) { return number == next++; });
}

/// The column that each row sets, where the node makes one-hot rows. Else null.
Value hotColumnOf(const Node& node) {
  if (node.results.size() != 1 || appliedBy(node.result(), Function::Equal) == nullptr) return {};
  for (const size_t side : {0, 1}) {
    const Value place = node.operand(side);
    if (isInteger(place.element()) && widthOf(place) == 1 &&
        countsColumns(node.operand(1 - side))) {
      return place;
    }
  }
  return {};
}

/// Only the importer of TfIdfVectorizer makes this, and it scatters onto zeros.
bool spreadsCounts(const Node& node) {
  return node.as<ScatterElements>() != nullptr &&
         producedBy<CountRepeats>(node.operand(2)) != nullptr;
}

/// A constant row's element for each entry.
Value atColumns(Builder& b, Value row, Value columns) {
  return row.count() == 1 ? row : gather(b, reshape(b, row, {row.count()}), columns, 0);
}

Value zeroLike(Builder& b, Value value) {
  return withRank(b, scalarLike(b, 0, value), 2);
}

class SparseRewriter {
 public:
  explicit SparseRewriter(const Graph& graph) : sparse_(graph.valueCount()) {}

  /// The dense node is copied all the same, and is dropped later if nothing needs it.
  bool rewrite(Rewriter& rewriter, const Node& node) {
    if (node.results.size() != 1 || node.operands.empty() || !node.regions.empty()) return false;
    if (const Value dense = denseResult(rewriter, node)) {
      rewriter.replace(node.result(), dense);
      return true;
    }
    if (widthOf(node.result()) == 0 || node.result().element() == ElementType::String) return false;
    std::optional<Sparse> result = sparseResult(rewriter, node);
    if (result && constantOf(result->background) != nullptr) sparse_[node.result().id()] = result;
    return false;
  }

 private:
  const Sparse* sparseOf(Value old) const {
    return old && sparse_[old.id()] ? &*sparse_[old.id()] : nullptr;
  }

  Value denseResult(Rewriter& rewriter, const Node& node) const {
    const Sparse* x = sparseOf(node.operand(0));
    if (x == nullptr) return {};
    Builder& b = rewriter.builder();
    if (node.as<MatMul>() != nullptr && node.operands.size() == 2) {
      return multiplied(b, *x, rewriter.mapped(node.operand(1)), widthOf(node.operand(0)));
    }
    using enum Reduction;
    const auto* op = node.as<Reduce>();
    const bool isSum = op != nullptr && (op->reduction == Sum || op->reduction == SumOfSquares ||
                                         op->reduction == SumOfAbsolutes);
    if (!isSum || op->reducedAxes != std::vector{node.operand(0).rank() - 1} ||
        !isZero(x->background)) {
      return {};
    }
    return b.add(Reduce{op->reduction, {1}, op->element}, {x->values});
  }

  /// A weight that is not finite would make a NaN of every row, and that is left as it is.
  static Value multiplied(Builder& b, const Sparse& x, Value weights, int64_t width) {
    const Dim entries = x.columns.dim(1);
    if ((entries.isConstant() && entries.constant() * kLeastColumnsPerEntry > width) ||
        !isFloat(weights.element()) || !isFinite(weights) || !isFinite(x.background) ||
        weights.count() != weights.dim(-1) * width) {
      return {};
    }
    const Value matrix = reshape(b, weights, {width, weights.dim(-1)});
    if (isZero(x.background)) return b.add(SparseProduct{}, {x.columns, x.values, matrix});
    const Value excess = subtract(b, x.values, atColumns(b, x.background, x.columns));
    return add(b, b.add(SparseProduct{}, {x.columns, excess, matrix}),
               matMul(b, broadcastTo(b, x.background, {1, width}), matrix));
  }

  std::optional<Sparse> sparseResult(Rewriter& rewriter, const Node& node) const {
    Builder& b = rewriter.builder();
    if (const Value hot = hotColumnOf(node)) {
      const Term place = Term(b, asRows(b, rewriter.mapped(hot))).as(ElementType::Int64);
      const Term column = clamped(place, 0, dimScalar(b, widthOf(node.result()) - 1));
      const Value isHot = equals(column, place);
      return Sparse{column, isHot, zeroLike(b, isHot)};
    }
    if (spreadsCounts(node)) {
      const Value counts = rewriter.mapped(node.operand(2));
      return Sparse{rewriter.mapped(node.operand(1)), counts, zeroLike(b, counts)};
    }
    const auto isSparse = [&](Value old) { return sparseOf(old) != nullptr; };
    if (std::ranges::none_of(node.operands, isSparse)) return {};
    if (node.as<Elementwise>() != nullptr) return mapped(rewriter, node);
    if (node.as<Concat>() != nullptr) return joined(rewriter, node);
    const Sparse* x = sparseOf(node.operand(0));
    if (x == nullptr) return {};
    if (node.as<Reshape>() != nullptr) return reshaped(b, *x, node);
    const std::optional<Extents> picks = pickedColumns(node);
    return picks ? picked(b, *x, *picks, widthOf(node.operand(0))) : std::nullopt;
  }

  std::optional<Sparse> mapped(Rewriter& rewriter, const Node& node) const {
    Builder& b = rewriter.builder();
    if (node.op.mayFail(node)) return {};
    const Function function = node.as<Elementwise>()->function;
    Value columns;
    for (const Value operand : node.operands) {
      const Sparse* x = sparseOf(operand);
      if (x == nullptr) continue;
      if ((columns && columns != x->columns) || operand.shape() != node.result().shape()) return {};
      columns = x->columns;
    }
    Values values;
    Values backgrounds;
    for (const Value operand : node.operands) {
      const Value dense = rewriter.mapped(operand);
      if (const Sparse* x = sparseOf(operand)) {
        values.push_back(x->values);
        backgrounds.push_back(x->background);
      } else if (constantOf(dense) != nullptr && isOneRow(dense)) {
        backgrounds.push_back(asRows(b, dense));
        values.push_back(atColumns(b, backgrounds.back(), columns));
      } else {
        // A factor or a divisor of each row leaves zeros as they are.
        const bool isSecond = !values.empty();
        const bool scales =
            function == Function::Multiply || (function == Function::Divide && isSecond);
        if (!scales || widthOf(operand) != 1 || !hasRowsOf(operand, node.result()) ||
            !isZero(sparseOf(node.operand(isSecond ? 0 : 1))->background)) {
          return {};
        }
        values.push_back(asRows(b, dense));
        backgrounds.push_back(withRank(b, scalarLike(b, 1, dense), 2));
      }
    }
    const Value background = b.add(node.op, backgrounds);
    return Sparse{columns, broadcastTo(b, b.add(node.op, values), columns.shape()),
                  isZero(background) ? zeroLike(b, background) : background};
  }

  std::optional<Sparse> joined(Rewriter& rewriter, const Node& node) const {
    Builder& b = rewriter.builder();
    if (node.as<Concat>()->axis != node.result().rank() - 1) return {};
    Values columns;
    Values values;
    Values backgrounds;
    int64_t start = 0;
    for (const Value operand : node.operands) {
      const int64_t width = widthOf(operand);
      if (width == 0) return {};
      Sparse part;
      if (const Sparse* x = sparseOf(operand)) {
        part = *x;
      } else {
        part.values = asRows(b, rewriter.mapped(operand));
        part.columns = broadcastTo(b, iota(b, width), part.values.shape());
        part.background = zeroLike(b, part.values);
      }
      columns.push_back(add(b, part.columns, dimScalar(b, start)));
      values.push_back(part.values);
      backgrounds.push_back(broadcastTo(b, part.background, {1, width}));
      start += width;
    }
    const bool isClear = std::ranges::all_of(backgrounds, isZero);
    return Sparse{concat(b, columns, 1), concat(b, values, 1),
                  isClear ? zeroLike(b, values.front()) : concat(b, backgrounds, 1)};
  }

  /// Where each new row is made of whole old ones.
  static std::optional<Sparse> reshaped(Builder& b, const Sparse& x, const Node& node) {
    const int64_t width = widthOf(node.operand(0));
    const int64_t parts = widthOf(node.result()) / width;
    if (parts * width != widthOf(node.result())) return {};
    const Dim rows = product(std::span(node.result().shape()).first(node.result().rank() - 1));
    const Dim entries = x.columns.dim(1);
    const Value starts = multiply(b, reshape(b, iota(b, parts), {parts, 1}), dimScalar(b, width));
    const Value columns = add(b, reshape(b, x.columns, {rows, parts, entries}), starts);
    const Value background =
        x.background.count() == 1
            ? x.background
            : reshape(b, broadcastTo(b, x.background, {parts, width}), {1, parts * width});
    return Sparse{reshape(b, columns, {rows, entries * parts}),
                  reshape(b, x.values, {rows, entries * parts}), background};
  }

  /// The old column of each new one, where the node only chooses among columns.
  static std::optional<Extents> pickedColumns(const Node& node) {
    const Value x = node.operand(0);
    const int last = x.rank() - 1;
    if (const auto* op = node.as<Gather>()) {
      const Tensor* indices = constantOf(node.operand(1));
      if (op->axis != last || indices == nullptr || indices->rank() != 1) return {};
      return indices->integers();
    }
    const auto* op = node.as<Slice>();
    if (op == nullptr || !op->starts[last].isConstant() || !op->steps[last].isConstant()) return {};
    const Axes axes = node.op.axes(node.operands);
    for (int axis = 0; axis < last; ++axis) {
      if (axes.of(0).axes[axis].role != AxisRole::Kept) return {};
    }
    Extents picks(widthOf(node.result()));
    for (int64_t index = 0; index < std::ssize(picks); ++index) {
      picks[index] = op->starts[last].constant() + index * op->steps[last].constant();
    }
    return picks;
  }

  static std::optional<Sparse> picked(Builder& b, const Sparse& x, const Extents& picks,
                                      int64_t width) {
    if (x.background.count() != 1) return {};
    Extents places(width, -1);
    for (int64_t index = 0; index < std::ssize(picks); ++index) {
      if (picks[index] < 0 || picks[index] >= width || places[picks[index]] >= 0) return {};
      places[picks[index]] = index;
    }
    const Term place(b, gather(b, integerVector(b, places), x.columns, 0));
    return Sparse{atLeast(place, 0), where(b, place >= 0, x.values, x.background), x.background};
  }

  std::vector<std::optional<Sparse>> sparse_;  ///< By the old value's id.
};

}  // namespace

Graph keepSparse(Graph graph) {
  const auto isSource = [](const Node& node) { return spreadsCounts(node) || hotColumnOf(node); };
  if (!has<MatMul>(graph) || !hasNode(graph, isSource)) return graph;
  SparseRewriter rewriter(graph);
  return Rewriter::rewrite(graph, std::bind_front(&SparseRewriter::rewrite, &rewriter));
}

}  // namespace rlx::compiler
