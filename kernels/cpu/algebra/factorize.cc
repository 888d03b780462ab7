#include "kernels/cpu/algebra/factorize.h"

#include "kernels/cpu/algebra/batch.h"
#include "kernels/cpu/algebra/elimination.h"
#include "kernels/cpu/algebra/householder.h"
#include "kernels/cpu/algebra/symmetric_eigen.h"

namespace rlx::cpu {
namespace {
using enum Factorization;

int64_t workBytes(const FactorizeProblem& problem) {
  const int64_t rows = problem.rows;
  const auto bytesOf = [&](int64_t count) {
    return roundUp(count * elementSize(problem.type), kScratchAlignment);
  };
  switch (problem.factorization) {
    case Cholesky: return 0;
    case Qr: return bytesOf(qrWorkSize(rows, problem.columns, problem.basisSize));
    case Lu: return bytesOf(std::min(rows, problem.columns));
    case SymmetricEigen: return bytesOf(symmetricEigenWorkSize(rows));
    // The permutation, at two elements for each int64, then the matrix and a column.
    case Determinant: return bytesOf(rows * (rows + 3));
  }
  return 0;
}

template <typename T>
std::optional<int64_t> factorizeAll(const Context& context, const FactorizeProblem& problem,
                                    const T* all, T* first, std::byte* second) {
  const Rows<T> rows(context);
  const int64_t height = problem.rows;
  const int64_t width = problem.columns;
  const int64_t area = height * width;
  const int64_t basisSize = problem.basisSize;
  const double flops = static_cast<double>(area) * static_cast<double>(height);
  return forEachMatrix(context, problem.batch, flops, [&](int64_t index, int worker) {
    const T* a = all + index * area;
    if (problem.factorization == Cholesky) return cholesky(rows, height, a, first + index * area);
    std::byte* scratch = context.scratch + worker * workBytes(problem);
    T* work = reinterpret_cast<T*>(scratch);
    if (problem.factorization == Qr) {
      qr(rows, height, width, basisSize, a, first + index * height * basisSize,
         reinterpret_cast<T*>(second) + index * basisSize * width, work);
      return true;
    }
    if (problem.factorization == Lu) {
      std::copy_n(a, area, first + index * area);
      int64_t* sources = reinterpret_cast<int64_t*>(second) + index * height;
      return lu(rows, height, width, first + index * area, sources, work).has_value();
    }
    if (problem.factorization == Determinant) {
      T* copy = work + 2 * height;
      std::copy_n(a, area, copy);
      first[index] =
          determinant(rows, height, copy, reinterpret_cast<int64_t*>(scratch), copy + area);
      return true;
    }
    T* vectors = reinterpret_cast<T*>(second) + index * area;
    return EigenSolver<T>(rows, height, first + index * height, vectors, work).solve(a);
  });
}

}  // namespace

int64_t factorizeScratchBytes(const FactorizeProblem& problem, int workerCount) {
  if (problem.batch == 0) return 0;
  return workBytes(problem) * (problem.batch > 1 ? workerCount : 1);
}

std::optional<int64_t> factorize(const Context& context, const FactorizeProblem& problem,
                                 const std::byte* a, std::byte* first, std::byte* second) {
  if (problem.batch == 0) return {};
  if (problem.type == ElementType::Float32) {
    return factorizeAll(context, problem, reinterpret_cast<const float*>(a),
                        reinterpret_cast<float*>(first), second);
  }
  return factorizeAll(context, problem, reinterpret_cast<const double*>(a),
                      reinterpret_cast<double*>(first), second);
}

}  // namespace rlx::cpu
