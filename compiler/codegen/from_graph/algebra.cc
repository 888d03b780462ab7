// Factorizations and solves of matrices so small that a row is one vector.
#include "compiler/ir/ops/algebra.h"

#include <limits>

#include "compiler/codegen/from_graph/translator.h"

namespace rlx::compiler::codegen {
namespace {

/// One of a batch, in memory. A vector counts as a matrix of one column.
class Matrix {
 public:
  Matrix(KernelWriter& writer, const Array& batch, Ref member) {
    const Array matrix = rowOf(writer, batch, member);
    const Track& track = matrix.tracks.front();
    storage_ = *matrix.storage;
    offset_ = track.offset;
    rowStride_ = writer.size(track.strides.front());
    columnStride_ = writer.size(matrix.rank() > 1 ? track.strides.back() : 0);
    columns_ = matrix.rank() > 1 ? matrix.shape.back() : 1;
  }

  Ref at(Argument row, Argument column) const { return load(storage_, place(row, column, 1)); }
  void set(Argument row, Argument column, Ref value) const {
    store(storage_, place(row, column, 1), value);
  }
  Ref row(Argument row) const { return splat(load(storage_, place(row, 0, width())), width()); }
  void setRow(Argument row, Ref value) const { store(storage_, place(row, 0, width()), value); }
  void swapRows(Ref first, Ref second) const {
    const Ref old = row(first);
    setRow(first, row(second));
    setRow(second, old);
  }
  int width() const { return static_cast<int>(columns_.constant()); }

 private:
  Place place(Argument row, Argument column, int lanes) const {
    const Ref start = offset_ + rowStride_ * row;
    return {start + columnStride_ * column, columnStride_, lanes};
  }

  Storage storage_;
  Ref offset_;
  Ref rowStride_;
  Ref columnStride_;
  Dim columns_;
};

class Batch {
 public:
  Batch(Translator& translator, const Node& node) : writer_(translator.writer()), node_(node) {}

  void forEach(const std::function<void(Ref)>& body) {
    const auto visit = [&](Ref member) { body(member_ = member); };
    const Dim count = node_.operand(0).dim(0);
    count == 1 ? visit(writer_.index(0)) : writer_.forRange(0, writer_.size(count), 1, visit);
  }

  /// Unless the node is tolerant.
  void failIf(Ref condition, const std::string& fault) const {
    if (!node_.op.mayFail(node_)) return;
    const bool isAlone = node_.operand(0).dim(0) == 1;
    writer_.setOrigin(*node_.origin);
    writer_.faultIf(condition, (isAlone ? "the matrix " : "matrix {} of the batch ") + fault,
                    {member_});
  }

 private:
  KernelWriter& writer_;
  const Node& node_;
  Ref member_;
};

void translateCholesky(Translator& translator, const Node& node) {
  KernelWriter& writer = translator.writer();
  const Array source = translator.stored(node.operand(0));
  const Array target = translator.fresh(node.result());
  const auto literal = [&](double value) { return Argument(value).as(writer, source.element); };
  Batch batch(translator, node);
  batch.forEach([&](Ref member) {
    const Matrix a(writer, source, member);
    const Matrix l(writer, target, member);
    const Variable isSound(writer.constant(ElementType::Bool, 1));
    writer.forRange(0, l.width(), 1, [&](Ref row) {
      l.setRow(row, literal(0));
      const auto rest = [&](Ref column) {
        const Variable sum(a.at(row, column));
        writer.forRange(0, column, 1, [&](Ref inner) {
          const Ref left = -l.at(row, inner);
          const Ref right = l.at(column, inner);
          sum.set(multiplyAdd(left, right, sum.get()));
        });
        return sum.get();
      };
      writer.forRange(0, row, 1, [&](Ref column) {
        const Ref sum = rest(column);
        l.set(row, column, sum / l.at(column, column));
      });
      const Ref pivot = rest(row);
      const Ref isPositive = pivot > 0;
      const Ref isGood = isPositive & (pivot < std::numeric_limits<double>::infinity());
      isSound.set(isSound.get() & isGood);
      l.set(row, row, lanewise(Operation::Sqrt, {pivot}));
    });
    const Ref isBad = ~isSound.get();
    batch.failIf(isBad, "is not positive definite");
    writer.whenRarely(isBad, [&] {
      writer.forRange(0, l.width(), 1, [&](Ref row) {
        l.setRow(row, literal(std::numeric_limits<double>::quiet_NaN()));
      });
    });
  });
}

/// The first row from `column` on whose element there is largest, or NaN.
Ref pivotRow(KernelWriter& writer, const Matrix& a, Ref column, Ref rows) {
  const Variable best(column);
  const Variable largest(absolute(a.at(column, column)));
  writer.forRange(column + 1, rows, 1, [&](Ref row) {
    const Ref size = absolute(a.at(row, column));
    const Ref before = largest.get();
    const Ref isSettled = isNan(before);
    const Ref wins = ~(isSettled | (size <= before));
    best.set(choose(wins, row, best.get()));
    largest.set(choose(wins, size, before));
  });
  return best.get();
}

void translateLu(Translator& translator, const Node& node) {
  KernelWriter& writer = translator.writer();
  const Value x = node.operand(0);
  const Array packed = translator.updated(node.results[0], x);
  const Array order = translator.fresh(node.results[1]);
  translator.copy({order.shape}, order, positionArray(writer, order.shape, 1));
  std::optional<Array> swaps;
  if (node.results.size() > 2) swaps = translator.fresh(node.results[2]);
  const Ref rows = writer.size(x.dim(1));
  Batch batch(translator, node);
  batch.forEach([&](Ref member) {
    const Matrix a(writer, packed, member);
    writer.forRange(0, writer.size(minOf(x.dim(1), x.dim(2))), 1, [&](Ref step) {
      const Ref best = pivotRow(writer, a, step, rows);
      a.swapRows(step, best);
      Matrix(writer, order, member).swapRows(step, best);
      if (swaps) Matrix(writer, *swaps, member).set(step, 0, best);
      const Ref pivot = a.at(step, step);
      batch.failIf(equals(pivot, 0), "is singular");
      const Ref divisor = choose(equals(pivot, 0), 1, pivot);
      const Ref top = a.row(step);
      const Ref columns = writer.laneNumbers(ElementType::Int64, a.width());
      const Ref isRight = columns > step;
      const Ref isBelow = equals(columns, step);
      writer.forRange(step + 1, rows, 1, [&](Ref row) {
        const Ref factor = a.at(row, step) / divisor;
        const Ref old = a.row(row);
        const Ref eliminated = multiplyAdd(-factor, top, old);
        a.setRow(row, choose(isRight, eliminated, choose(isBelow, factor, old)));
      });
    });
  });
}

void translateSolve(Translator& translator, const Node& node, const TriangularSolve& op) {
  KernelWriter& writer = translator.writer();
  Array triangles = translator.stored(node.operand(0));
  Array sides = translator.stored(node.operand(1));
  Array solutions = translator.fresh(node.result());
  if (!op.lower) {
    triangles = reversed(writer, reversed(writer, triangles, 1), 2);
    sides = reversed(writer, sides, 1);
    solutions = reversed(writer, solutions, 1);
  }
  Batch batch(translator, node);
  batch.forEach([&](Ref member) {
    const Matrix a(writer, triangles, member);
    const Matrix b(writer, sides, member);
    const Matrix x(writer, solutions, member);
    writer.forRange(0, writer.size(sides.shape[1]), 1, [&](Ref row) {
      const Variable rest(b.row(row));
      writer.forRange(0, row, 1, [&](Ref earlier) {
        const Ref factor = -a.at(row, earlier);
        const Ref known = x.row(earlier);
        rest.set(multiplyAdd(factor, known, rest.get()));
      });
      if (op.unitDiagonal) return x.setRow(row, rest.get());
      const Ref diagonal = a.at(row, row);
      batch.failIf(equals(diagonal, 0), "is singular: it has a 0 on its diagonal");
      x.setRow(row, rest.get() / diagonal);
    });
  });
}

}  // namespace

bool translateAlgebra(Translator& translator, const Node& node) {
  if (const auto* op = node.as<Factorize>()) {
    op->factorization == Factorization::Lu ? translateLu(translator, node)
                                           : translateCholesky(translator, node);
  } else if (const auto* solve = node.as<TriangularSolve>()) {
    translateSolve(translator, node, *solve);
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler::codegen
