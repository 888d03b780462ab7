#include "kernels/cpu/algebra/triangular_solve.h"

#include "kernels/cpu/algebra/batch.h"
#include "kernels/cpu/algebra/rows.h"

namespace rlx::cpu {
namespace {

/// So many columns of x stay in the cache while each row is made from those before it.
constexpr int64_t kPanelColumns = 128;

/// Substitution in place, on `width` of x's columns.
template <typename T>
bool substitute(Rows<T> rows, const TriangularProblem& problem, const T* a, T* x, int64_t width) {
  const int64_t size = problem.size;
  const int64_t columns = problem.columns;
  // A single column is itself a contiguous row, to be matched with a's rows or with its columns.
  const bool dotsRows = columns == 1 && problem.a.column == 1;
  const bool subtractsColumns = columns == 1 && !dotsRows && problem.a.row == 1;
  for (int64_t step = 0; step < size && !rows.mustStop(size); ++step) {
    const int64_t index = problem.isLower ? step : size - 1 - step;
    const int64_t firstSolved = problem.isLower ? 0 : index + 1;
    const T* row = a + index * problem.a.row;
    T* unknown = x + index * columns;
    if (dotsRows) {
      *unknown -= rows.dot(row + firstSolved, x + firstSolved, step);
    } else if (!subtractsColumns) {
      rows.subtract(unknown, width,
                    {row + firstSolved * problem.a.column, problem.a.column,
                     x + firstSolved * columns, columns, step});
    }
    if (!problem.hasUnitDiagonal) {
      const T diagonal = row[index * problem.a.column];
      if (diagonal == 0) return false;
      rows.divide(unknown, width, diagonal);
    }
    if (subtractsColumns) {
      const int64_t firstOpen = problem.isLower ? index + 1 : 0;
      rows.subtractMultiple(x + firstOpen, size - 1 - step, *unknown,
                            a + index * problem.a.column + firstOpen);
    }
  }
  return true;
}

template <typename T>
std::optional<int64_t> solveAll(const Context& context, const TriangularProblem& problem,
                                const std::byte* a, const std::byte* b, std::byte* x) {
  const Rows<T> rows(context);
  const int64_t size = problem.size;
  const int64_t columns = problem.columns;
  const int64_t panels = divideRoundingUp(columns, kPanelColumns);
  const double flops =
      static_cast<double>(size * std::min(columns, kPanelColumns)) * static_cast<double>(size);
  const auto solvePanel = [&](int64_t task, int /*worker*/) {
    const int64_t matrix = panels == 1 ? task : task / panels;
    const int64_t start = (task - matrix * panels) * kPanelColumns;
    const int64_t width = std::min(kPanelColumns, columns - start);
    const T* source =
        reinterpret_cast<const T*>(b) + matrix * problem.b.matrix + start * problem.b.column;
    T* panel = reinterpret_cast<T*>(x) + matrix * size * columns + start;
    for (int64_t row = 0; row < size; ++row) {
      for (int64_t column = 0; column < width; ++column) {
        panel[row * columns + column] = source[row * problem.b.row + column * problem.b.column];
      }
    }
    return substitute(rows, problem, reinterpret_cast<const T*>(a) + matrix * problem.a.matrix,
                      panel, width);
  };
  const std::optional<int64_t> failed =
      forEachMatrix(context, problem.batch * panels, flops, solvePanel);
  return failed ? std::optional(*failed / panels) : std::nullopt;
}

}  // namespace

std::optional<int64_t> triangularSolve(const Context& context, const TriangularProblem& problem,
                                       const std::byte* a, const std::byte* b, std::byte* x) {
  if (problem.batch == 0 || problem.size == 0 || problem.columns == 0) return {};
  if (problem.type == ElementType::Float32) return solveAll<float>(context, problem, a, b, x);
  return solveAll<double>(context, problem, a, b, x);
}

}  // namespace rlx::cpu
