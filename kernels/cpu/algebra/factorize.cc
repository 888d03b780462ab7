#include "kernels/cpu/algebra/factorize.h"

#include <limits>
#include <type_traits>

#include "kernels/cpu/algebra/batch.h"
#include "kernels/cpu/algebra/elimination.h"
#include "kernels/cpu/algebra/schur.h"
#include "kernels/cpu/algebra/svd.h"
#include "kernels/cpu/algebra/symmetric_eigen.h"

namespace rlx::cpu {
namespace {

/// One matrix of a batch.
template <typename T>
struct Job {
  Rows<T> rows;
  Matrix<const T> a;
  FactorizeOperands operands;

  template <typename Element = T>
  Element* result(int index) const {
    return reinterpret_cast<Element*>(operands.results[index]);
  }
  Matrix<T> matrix(int index, int64_t height, int64_t width) const {
    return Matrix<T>::dense(result(index), height, width);
  }
};

/// Takes its arrays from the workspace, and then does the job, if there is one. False for a bad
/// matrix.
template <typename T>
using Method = bool (*)(const FactorizeProblem& problem, Workspace& work, const Job<T>* job);

template <typename T>
bool cholesky(const FactorizeProblem& problem, Workspace& work, const Job<T>* job) {
  const Cholesky<T> solver(work, problem.rows);
  if (job == nullptr) return true;
  return solver.factor(job->rows, job->a, job->matrix(0, problem.rows, problem.rows));
}

template <typename T>
bool lu(const FactorizeProblem& problem, Workspace& work, const Job<T>* job) {
  Lu<T> solver(work, problem.rows, problem.columns);
  if (job == nullptr) return true;
  std::copy_n(job->a.data, problem.rows * problem.columns, job->result(0));
  const bool isRegular = solver.factor(job->rows, job->matrix(0, problem.rows, problem.columns));
  int64_t* sources = job->template result<int64_t>(1);
  std::iota(sources, sources + problem.rows, 0);
  for (int64_t step = 0; step < std::min(problem.rows, problem.columns); ++step) {
    std::swap(sources[step], sources[solver.swaps()[step]]);
    if (problem.hasOptionalResults) job->template result<int64_t>(2)[step] = solver.swaps()[step];
  }
  return isRegular || problem.isTolerant;
}

template <typename T>
bool determinant(const FactorizeProblem& problem, Workspace& work, const Job<T>* job) {
  Lu<T> solver(work, problem.rows, problem.rows);
  const Matrix<T> copy = work.takeMatrix<T>(problem.rows, problem.rows);
  if (job == nullptr) return true;
  copyMatrix(job->a, copy);
  const bool isRegular = solver.factor(job->rows, copy);
  double product = 1;
  for (int64_t step = 0; step < problem.rows; ++step) {
    product *= solver.swaps()[step] == step ? copy(step, step) : -copy(step, step);
  }
  *job->result(0) = isRegular ? static_cast<T>(product) : 0;
  return true;
}

/// Qr, or one of its two halves.
template <typename T>
bool qr(const FactorizeProblem& problem, Workspace& work, const Job<T>* job) {
  const int64_t height = problem.rows;
  const int64_t width = problem.columns;
  const int64_t steps = std::min(height, width);
  const bool hasBasis = problem.factorization != Factorization::Reflectors;
  const int64_t basisSize = hasBasis ? problem.resultShape(0).columns : 0;
  const Matrix<T> columns = work.takeMatrix<T>(width, height);
  const Matrix<T> basis = work.takeMatrix<T>(basisSize, height);
  T* taus = work.take<T>(steps);
  const Reflector<T> reflector(work, steps, std::max(width, basisSize), height);
  if (job == nullptr) return true;

  copyMatrix(job->a.transposed(), columns);
  if (problem.factorization == Factorization::ReflectorProduct) {
    std::copy_n(reinterpret_cast<const T*>(job->operands.taus), steps, taus);
  } else {
    reflector.factor(job->rows, columns, taus);
  }
  if (!hasBasis) {
    copyMatrix<T>(columns.transposed(), job->matrix(0, height, width));
    std::copy_n(taus, steps, job->result(1));
    return true;
  }
  reflector.formBasis(job->rows, {columns.rowRange(0, steps), taus}, basis);
  copyMatrix<T>(basis.transposed(), job->matrix(0, height, basisSize));
  if (problem.factorization == Factorization::Qr) {
    const Matrix<T> r = job->matrix(1, basisSize, width);
    copyMatrix<T>(columns.transposed().rowRange(0, basisSize), r);
    for (int64_t row = 1; row < basisSize; ++row) std::fill_n(r.at(row), std::min(row, width), 0);
  }
  return true;
}

template <typename T>
bool symmetricEigen(const FactorizeProblem& problem, Workspace& work, const Job<T>* job) {
  SymmetricEigen<T> solver(work, problem.rows, problem.hasOptionalResults);
  return job == nullptr || solver.solve(job->rows, job->a, job->result(0), job->result(1));
}

template <typename T>
bool svd(const FactorizeProblem& problem, Workspace& work, const Job<T>* job) {
  const auto [shorter, longer] = std::minmax(problem.rows, problem.columns);
  const int64_t basisSize = problem.isFull ? longer : shorter;
  Svd<T> solver(work, shorter, longer, problem.hasOptionalResults ? basisSize : 0);
  if (job == nullptr) return true;
  return solver.solve(job->rows, job->a, job->result(0),
                      job->matrix(1, problem.rows, std::min(problem.rows, basisSize)),
                      job->matrix(2, std::min(problem.columns, basisSize), problem.columns));
}

bool schurOrEigen(const FactorizeProblem& problem, Workspace& work, const Job<double>* job) {
  Schur solver(work, problem.rows);
  if (job == nullptr) return true;
  const auto solve =
      problem.factorization == Factorization::Schur ? &Schur::decompose : &Schur::findEigen;
  return (solver.*solve)(job->rows.context(), job->a.data, job->result<Schur::Number>(0),
                         job->result<Schur::Number>(1));
}

template <typename T>
Method<T> methodOf(Factorization factorization) {
  switch (factorization) {
    case Factorization::Cholesky: return cholesky<T>;
    case Factorization::Lu: return lu<T>;
    case Factorization::Determinant: return determinant<T>;
    case Factorization::SymmetricEigen: return symmetricEigen<T>;
    case Factorization::Svd: return svd<T>;
    case Factorization::Schur:
    case Factorization::Eigen:
      if constexpr (std::is_same_v<T, double>) return schurOrEigen;
      return nullptr;
    case Factorization::Qr:
    case Factorization::Reflectors:
    case Factorization::ReflectorProduct: break;
  }
  return qr<T>;
}

template <typename T>
BatchScratch scratchOf(const FactorizeProblem& problem) {
  Workspace work;
  methodOf<T>(problem.factorization)(problem, work, nullptr);
  const int64_t side = std::max(problem.rows, problem.columns);
  return {problem.batch, productScratchBytes(side, side, sizeof(T)), work.bytesTaken()};
}

template <typename T>
std::optional<int64_t> factorizeAll(const Context& context, const FactorizeProblem& problem,
                                    const FactorizeOperands& operands) {
  const Method<T> method = methodOf<T>(problem.factorization);
  const BatchScratch scratch = scratchOf<T>(problem);
  const int64_t area = problem.rows * problem.columns;
  const int64_t steps = std::min(problem.rows, problem.columns);
  const int resultCount = problem.resultCount();
  std::array<int64_t, kMaxFactors> resultBytes{};
  for (int index = 0; index < resultCount; ++index) {
    resultBytes[index] = problem.resultShape(index).bytes();
  }
  const double flops = static_cast<double>(area) * static_cast<double>(steps);
  return forEachMatrix(
      context, scratch, flops, [&](int64_t matrix, const Context& own, std::byte* memory) {
        const T* a = reinterpret_cast<const T*>(operands.a) + matrix * area;
        Job<T> job{Rows<T>(own), Matrix<const T>::dense(a, problem.rows, problem.columns)};
        if (operands.taus != nullptr)
          job.operands.taus = operands.taus + matrix * steps * sizeof(T);
        for (int index = 0; index < resultCount; ++index) {
          job.operands.results[index] = operands.results[index] + matrix * resultBytes[index];
        }
        Workspace work(memory);
        if (method(problem, work, &job)) return true;
        if (!problem.isTolerant) return false;
        for (int index = 0; index < resultCount; ++index) {
          std::fill_n(job.result(index), resultBytes[index] / sizeof(T),
                      std::numeric_limits<T>::quiet_NaN());
        }
        return true;
      });
}

}  // namespace

int FactorizeProblem::resultCount() const {
  switch (factorization) {
    case Factorization::Qr:
    case Factorization::Schur:
    case Factorization::Eigen:
    case Factorization::Reflectors: return 2;
    case Factorization::Lu: return hasOptionalResults ? 3 : 2;
    case Factorization::SymmetricEigen: return hasOptionalResults ? 2 : 1;
    case Factorization::Svd: return hasOptionalResults ? 3 : 1;
    case Factorization::Cholesky:
    case Factorization::Determinant:
    case Factorization::ReflectorProduct: break;
  }
  return 1;
}

FactorShape FactorizeProblem::resultShape(int index) const {
  const int64_t steps = std::min(rows, columns);
  const int64_t basisSize = isFull ? rows : steps;
  const FactorShape whole{type, 2, rows, columns};
  const FactorShape diagonal{type, 1, steps};
  const FactorShape basis{type, 2, rows, basisSize};
  switch (factorization) {
    case Factorization::Cholesky:
    case Factorization::Schur: return whole;
    case Factorization::Eigen: return index == 0 ? FactorShape{type, 2, rows, 2} : whole;
    case Factorization::Qr: return index == 0 ? basis : FactorShape{type, 2, basisSize, columns};
    case Factorization::Lu:
      return index == 0 ? whole : FactorShape{ElementType::Int64, 1, index == 1 ? rows : steps};
    case Factorization::SymmetricEigen: return index == 0 ? diagonal : whole;
    case Factorization::Reflectors: return index == 0 ? whole : diagonal;
    case Factorization::ReflectorProduct: return basis;
    case Factorization::Svd:
      if (index == 2) return {type, 2, isFull ? columns : steps, columns};
      return index == 0 ? diagonal : basis;
    case Factorization::Determinant: break;
  }
  return {type};
}

int64_t factorizeScratchBytes(const FactorizeProblem& problem, int workerCount) {
  if (problem.batch == 0) return 0;
  const bool isFloat32 = problem.type == ElementType::Float32;
  return (isFloat32 ? scratchOf<float>(problem) : scratchOf<double>(problem)).bytes(workerCount);
}

std::optional<int64_t> factorize(const Context& context, const FactorizeProblem& problem,
                                 const FactorizeOperands& operands) {
  if (problem.batch == 0) return {};
  if (problem.type == ElementType::Float32) return factorizeAll<float>(context, problem, operands);
  return factorizeAll<double>(context, problem, operands);
}

}  // namespace rlx::cpu
