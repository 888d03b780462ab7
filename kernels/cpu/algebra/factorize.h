// Factorizations of batches of dense float32 or float64 matrices. Threads share the batch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"
#include "kernels/factorization.h"

namespace rlx::cpu {

struct FactorizeProblem {
  Factorization factorization = Factorization::Cholesky;
  ElementType type = ElementType::Float32;
  int64_t batch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t basisSize = 0;  ///< Of Qr: the columns of q, from min(rows, columns) to rows.
};

int64_t factorizeScratchBytes(const FactorizeProblem& problem, int workerCount);

/// Writes the one or two results that Factorization lists, which must not overlap `a`. Gives the
/// first matrix that has none: for Cholesky one that isn't positive definite, for Lu one with a
/// pivot of exactly 0, and for SymmetricEigen one that isn't finite.
std::optional<int64_t> factorize(const Context& context, const FactorizeProblem& problem,
                                 const std::byte* a, std::byte* first, std::byte* second);

}  // namespace rlx::cpu
