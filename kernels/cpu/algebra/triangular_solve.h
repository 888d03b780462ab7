#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"

namespace rlx::cpu {

/// In elements; any of them may be zero or negative.
struct BatchStrides {
  int64_t matrix = 0;
  int64_t row = 0;
  int64_t column = 0;
};

struct TriangularProblem {
  ElementType type = ElementType::Float32;  ///< Float32 or float64.
  int64_t batch = 0;
  int64_t size = 0;
  int64_t columns = 0;
  bool isLower = true;           ///< Which triangle of a is read.
  bool hasUnitDiagonal = false;  ///< Then the diagonal isn't read.
  bool isTolerant = false;       ///< Then a 0 on it is divided by.
  BatchStrides a;
  BatchStrides b;
};

int64_t triangularSolveScratchBytes(const TriangularProblem& problem, int workerCount);

/// Solves a x = b, for a[batch, size, size] and b[batch, size, columns]. x is dense and overlaps
/// neither. Gives the first matrix that has a 0 on its diagonal, unless it is tolerant.
std::optional<int64_t> triangularSolve(const Context& context, const TriangularProblem& problem,
                                       const std::byte* a, const std::byte* b, std::byte* x);

}  // namespace rlx::cpu
