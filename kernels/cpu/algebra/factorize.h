// Factorizations of batches of dense float32 or float64 matrices. Threads share the batch, or the
// products inside a single matrix; the bits are the same either way.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"
#include "kernels/factorization.h"

namespace rlx::cpu {

inline constexpr int kMaxFactors = 3;

/// One matrix's share of a result.
struct FactorShape {
  ElementType type = ElementType::Float32;
  int rank = 0;
  int64_t rows = 1;
  int64_t columns = 1;

  int64_t bytes() const { return rows * columns * elementSize(type); }
};

struct FactorizeProblem {
  Factorization factorization = Factorization::Cholesky;
  ElementType type = ElementType::Float32;
  int64_t batch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  bool isFull = false;
  bool hasOptionalResults = false;
  bool isTolerant = false;

  int resultCount() const;
  FactorShape resultShape(int index) const;
};

/// None overlaps another. Those that the problem lacks are null.
struct FactorizeOperands {
  const std::byte* a = nullptr;
  const std::byte* taus = nullptr;
  std::array<std::byte*, kMaxFactors> results{};
};

/// Unless its batch is 0, a problem must have a result that isn't empty.
int64_t factorizeScratchBytes(const FactorizeProblem& problem, int workerCount);

/// Writes the results that Factorization lists. Gives the first bad matrix, unless it is tolerant.
std::optional<int64_t> factorize(const Context& context, const FactorizeProblem& problem,
                                 const FactorizeOperands& operands);

}  // namespace rlx::cpu
