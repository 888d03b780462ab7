#include "kernels/cpu/algebra/triangular_solve.h"

#include "kernels/cpu/algebra/batch.h"
#include "kernels/cpu/algebra/substitution.h"

namespace rlx::cpu {
namespace {

/// So many columns of x are solved together, and are a task.
constexpr int64_t kPanelColumns = 128;

BatchScratch scratchOf(const TriangularProblem& problem) {
  return {problem.batch * divideRoundingUp(problem.columns, kPanelColumns),
          productScratchBytes(problem.size, std::min(problem.columns, kPanelColumns),
                              elementSize(problem.type))};
}

bool isEmpty(const TriangularProblem& problem) {
  return problem.batch == 0 || problem.size == 0 || problem.columns == 0;
}

template <typename T>
Matrix<const T> matrixOf(const std::byte* all, const BatchStrides& strides, int64_t index,
                         int64_t rows, int64_t columns) {
  return {reinterpret_cast<const T*>(all) + index * strides.matrix, rows, columns, strides.row,
          strides.column};
}

template <typename T>
std::optional<int64_t> solveAll(const Context& context, const TriangularProblem& problem,
                                const std::byte* a, const std::byte* b, std::byte* x) {
  const int64_t size = problem.size;
  const int64_t columns = problem.columns;
  const int64_t panels = divideRoundingUp(columns, kPanelColumns);
  const double flops =
      static_cast<double>(size * std::min(columns, kPanelColumns)) * static_cast<double>(size);
  const auto solvePanel = [&](int64_t task, const Context& own, std::byte* /*memory*/) {
    const int64_t matrix = panels == 1 ? task : task / panels;
    const int64_t start = (task - matrix * panels) * kPanelColumns;
    const int64_t width = std::min(kPanelColumns, columns - start);
    const Triangle<T> triangle{matrixOf<T>(a, problem.a, matrix, size, size), problem.isLower,
                               problem.hasUnitDiagonal};
    if (!problem.hasUnitDiagonal && !problem.isTolerant) {
      for (int64_t index = 0; index < size; ++index) {
        if (triangle.a(index, index) == 0) return false;
      }
    }
    const Matrix<T> panel{reinterpret_cast<T*>(x) + matrix * size * columns + start, size, width,
                          columns};
    copyMatrix(matrixOf<T>(b, problem.b, matrix, size, columns).columnRange(start, width), panel);
    substitute(Rows<T>(own), triangle, panel);
    return true;
  };
  const std::optional<int64_t> failed =
      forEachMatrix(context, scratchOf(problem), flops, solvePanel);
  return failed ? std::optional(*failed / panels) : std::nullopt;
}

}  // namespace

int64_t triangularSolveScratchBytes(const TriangularProblem& problem, int workerCount) {
  return isEmpty(problem) ? 0 : scratchOf(problem).bytes(workerCount);
}

std::optional<int64_t> triangularSolve(const Context& context, const TriangularProblem& problem,
                                       const std::byte* a, const std::byte* b, std::byte* x) {
  if (isEmpty(problem)) return {};
  if (problem.type == ElementType::Float32) return solveAll<float>(context, problem, a, b, x);
  return solveAll<double>(context, problem, a, b, x);
}

}  // namespace rlx::cpu
