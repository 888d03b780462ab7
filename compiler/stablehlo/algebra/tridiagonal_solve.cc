#include "compiler/stablehlo/algebra/tridiagonal_solve.h"

#include "compiler/compose/matrices.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::stablehlo {

TridiagonalSolution solveTridiagonal(const Tridiagonal& a, Term rightSides) {
  Builder& b = rightSides.builder();
  const Dim size = rightSides.value().dim(-2);
  // The rows come first. Zeros stand for the entry right of the matrix, and for a row below it.
  const auto rowsOf = [&](Term x, Dim count) {
    return withExtent(b, withExtent(b, moveAxis(b, x, -2, 0), 0, count), 0, size + 1);
  };
  const Values given = {rowsOf(asColumn(a.below), size), rowsOf(asColumn(a.diagonal), size),
                        rowsOf(asColumn(a.above), maxOf(size - 1, 0)), rowsOf(rightSides, size)};
  LoopInputs down{.maxTrips = size};
  for (size_t index = 0; index < given.size(); ++index) {
    if (index > 0) down.carries.push_back(squeeze(b, sliceAxis(b, given[index], 0, 0, 1), 0));
    down.scanned.push_back(sliceAxis(b, given[index], 0, 1, size));
  }
  // A row is three entries from the step's column on, and its right-hand sides.
  const Values upper = buildLoop(b, down, [&](Value, const Values& carries, const Values& next) {
    const Values open = {carries[0], carries[1], rightSides.like(0), carries[2]};
    const Term swaps =
        Term(b, next[0]).apply(Function::Abs) > Term(b, open[0]).apply(Function::Abs);
    const auto top = [&](size_t index) { return choose(swaps, {b, next[index]}, open[index]); };
    const auto other = [&](size_t index) { return choose(swaps, {b, open[index]}, next[index]); };
    const auto left = [&](size_t index) { return other(index) - other(0) / top(0) * top(index); };
    return Values{left(1), left(2), left(3), top(0), top(1), top(2), top(3)};
  });

  const Value zeros = broadcastTo(b, rightSides.like(0), down.carries.back().shape());
  const LoopInputs up{.maxTrips = size,
                      .carries = {zeros, zeros},
                      .scanned = {upper.begin() + 3, upper.end()},
                      .reversedInputs = {true, true, true, true},
                      .reversedStacks = {true}};
  const Values solution = buildLoop(b, up, [&](Value, const Values& later, const Values& row) {
    const Term x =
        (Term(b, row[3]) - Term(b, row[1]) * later[0] - Term(b, row[2]) * later[1]) / row[0];
    return Values{x, later[0], x};
  });
  return {{b, moveAxis(b, solution.back(), 0, -2)},
          {b, moveAxis(b, squeeze(b, upper[3], -1), 0, -1)}};
}

}  // namespace rlx::compiler::stablehlo
