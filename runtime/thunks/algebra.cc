#include <algorithm>
#include <array>
#include <cinttypes>
#include <initializer_list>

#include "kernels/cpu/algebra/factorize.h"
#include "kernels/cpu/algebra/fourier.h"
#include "kernels/cpu/algebra/triangular_solve.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

void requireRealBatch(const BoundOperand& operand) {
  require(operand.rank == 3, "an operand of rank 3");
  require(operand.type == ElementType::Float32 || operand.type == ElementType::Float64,
          "float32 or float64");
}

Address addressOf(const BoundOperand& operand, ElementType type,
                  std::initializer_list<int64_t> shape) {
  require(operand.type == type && std::ranges::equal(operand.extents(), shape),
          "operands that agree in type and shape");
  return operand.address;
}

[[noreturn]] void failMatrix(int64_t index, int64_t batch, const char* fault) {
  if (batch == 1) fail(RLX_RUN_FAILED, "the matrix %s", fault);
  fail(RLX_RUN_FAILED, "matrix %" PRId64 " of the batch %s", index, fault);
}

class FactorizeThunk final : public Thunk {
 public:
  explicit FactorizeThunk(const fb::Factorize& fields)
      : fields_(fields), problem_{static_cast<Factorization>(fields.factorization())} {
    require(!nameOf(problem_.factorization).empty(), "a known factorization");
  }

  void bind(Binder& binder) override {
    const BoundOperand a = binder.denseInput(fields_.a());
    requireRealBatch(a);
    a_ = a.address;
    problem_ = {problem_.factorization, a.type, a.shape[0], a.shape[1], a.shape[2]};
    require(!needsSquareMatrix(problem_.factorization) || problem_.rows == problem_.columns,
            "square matrices");
    require(!takesComplexMatrix(problem_.factorization) ||
                (a.type == ElementType::Float64 && problem_.columns % 2 == 0 &&
                 problem_.columns / 2 == problem_.rows),
            "square matrices of complex float64");
    problem_.isTolerant = fields_.tolerant();
    if (problem_.factorization == Factorization::ReflectorProduct) {
      taus_ = addressOf(binder.denseInput(fields_.taus()), a.type,
                        {problem_.batch, std::min(problem_.rows, problem_.columns)});
    }
    bindResults(binder);
    binder.needScratch(cpu::factorizeScratchBytes(problem_, binder.workerCount()));
  }

  void run(Executor& executor) override {
    const auto failed =
        cpu::factorize(executor.cpu, problem_,
                       {a_.get(),
                        taus_.getOrNull(),
                        {results_[0].get(), results_[1].getOrNull(), results_[2].getOrNull()}});
    if (failed) failMatrix(*failed, problem_.batch, fault());
  }

 private:
  void bindResults(Binder& binder) {
    const std::array stored = {fields_.first(), fields_.second(), fields_.third()};
    const bool isLu = problem_.factorization == Factorization::Lu;
    problem_.hasOptionalResults = stored[isLu ? 2 : 1] != nullptr;
    const int count = problem_.resultCount();
    std::array<BoundOperand, cpu::kMaxFactors> results;
    for (int index = 0; index < count; ++index) results[index] = binder.denseOutput(stored[index]);
    const auto fits = [&] {
      for (int index = 0; index < count; ++index) {
        const cpu::FactorShape shape = problem_.resultShape(index);
        const std::array extents = {problem_.batch, shape.rows, shape.columns};
        if (results[index].type != shape.type ||
            !std::ranges::equal(results[index].extents(),
                                std::span(extents).first(shape.rank + 1))) {
          return false;
        }
      }
      return true;
    };
    // Only the results' shapes tell the full form from the thin one.
    problem_.isFull = !fits();
    require(fits(), "operands that agree in type and shape");
    for (int index = 0; index < count; ++index) results_[index] = results[index].address;
    // However many matrices with empty results there are, nothing is to be written.
    if (std::ranges::all_of(results,
                            [](const BoundOperand& result) { return result.count == 0; })) {
      problem_.batch = 0;
    }
  }

  const char* fault() const {
    switch (problem_.factorization) {
      case Factorization::Cholesky: return "is not positive definite";
      case Factorization::Lu: return "is singular";
      default: return "holds a NaN or an infinity, or its values don't converge";
    }
  }

  const fb::Factorize& fields_;
  cpu::FactorizeProblem problem_;
  Address a_;
  Address taus_;
  std::array<Address, cpu::kMaxFactors> results_;
};

class TriangularSolveThunk final : public Thunk {
 public:
  explicit TriangularSolveThunk(const fb::TriangularSolve& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const BoundOperand a = binder.input(fields_.a());
    const BoundOperand b = binder.input(fields_.b());
    requireRealBatch(b);
    problem_ = {.type = b.type,
                .batch = b.shape[0],
                .size = b.shape[1],
                .columns = b.shape[2],
                .isLower = fields_.lower(),
                .hasUnitDiagonal = fields_.unitDiagonal(),
                .isTolerant = fields_.tolerant(),
                .a = stridesOf(a),
                .b = stridesOf(b)};
    a_ = addressOf(a, b.type, {problem_.batch, problem_.size, problem_.size});
    b_ = b.address;
    x_ = addressOf(binder.denseOutput(fields_.x()), b.type,
                   {problem_.batch, problem_.size, problem_.columns});
    binder.needScratch(cpu::triangularSolveScratchBytes(problem_, binder.workerCount()));
  }

  void run(Executor& executor) override {
    const auto failed = cpu::triangularSolve(executor.cpu, problem_, a_.get(), b_.get(), x_.get());
    if (failed) failMatrix(*failed, problem_.batch, "is singular: it has a 0 on its diagonal");
  }

 private:
  static cpu::BatchStrides stridesOf(const BoundOperand& operand) {
    const auto along = [&](int axis) {
      return operand.shape[axis] > 1 ? operand.strides[axis] : 0;
    };
    return {along(0), along(1), along(2)};
  }

  const fb::TriangularSolve& fields_;
  cpu::TriangularProblem problem_;
  Address a_;
  Address b_;
  Address x_;
};

class FourierThunk final : public Thunk {
 public:
  explicit FourierThunk(const fb::Fourier& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const BoundOperand x = binder.denseInput(fields_.x());
    const BoundOperand y = binder.denseOutput(fields_.y());
    requireRealBatch(x);
    require(x.shape[2] == 1 || x.shape[2] == 2, "real or complex signals");
    problem_ = {.type = x.type,
                .signals = x.shape[0],
                .length = x.shape[1],
                .bins = std::min(x.shape[1], y.shape[1]),
                .isReal = x.shape[2] == 1,
                .isInverse = fields_.inverse()};
    x_ = x.address;
    y_ = addressOf(y, x.type, {problem_.signals, problem_.bins, 2});
    binder.needScratch(cpu::fourierScratchBytes(problem_, binder.workerCount()));
  }

  void run(Executor& executor) override {
    cpu::fourier(executor.cpu, problem_, x_.get(), y_.get());
  }

 private:
  const fb::Fourier& fields_;
  cpu::FourierProblem problem_;
  Address x_;
  Address y_;
};

}  // namespace

std::unique_ptr<Thunk> makeAlgebraThunk(const fb::Thunk& thunk, Loader& /*loader*/) {
  if (const auto* fields = thunk.kind_as_Factorize()) {
    return std::make_unique<FactorizeThunk>(*fields);
  }
  if (const auto* fields = thunk.kind_as_TriangularSolve()) {
    return std::make_unique<TriangularSolveThunk>(*fields);
  }
  if (const auto* fields = thunk.kind_as_Fourier()) return std::make_unique<FourierThunk>(*fields);
  return nullptr;
}

}  // namespace rlx::runtime
