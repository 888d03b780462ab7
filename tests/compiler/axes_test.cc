// What each primitive says of its axes, against what it computes on seeded random operands.
#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include <catch2/catch_test_macros.hpp>

#include "compiler/ir/ops/algebra.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/attention.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/quantization.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/lower/evaluate.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

/// Integers are drawn from {0, 1}, so they suit every axis as indices.
struct OperandKind {
  Extents shape;
  ElementType element = Float32;
};

struct Example {
  Op op;
  std::vector<OperandKind> operands;
};

std::vector<Example> examples() {
  const OperandKind x{{2, 3, 4}};
  const Sliding sliding{{1}, {1}, {1}, {0}};
  const Quantization steps{.type = Uint8, .scale = 0.125F, .zero = 100};
  std::vector<Example> all = {
      {Elementwise{Function::Add, Float32}, {x, {{2, 1, 4}}}},
      {Reshape{{2, 6, 2}}, {x}},
      {Transpose{{2, 0, 1}}, {x}},
      {Slice{{0, 2, 0}, {1, -1, 1}, {2, 3, 4}}, {x}},
      {Slice{{0, 0, 0}, {1, 1, 1}, {2, 3, 2}}, {x}},
      {Broadcast{{2, 3, 4}}, {{{2, 1, 4}}}},
      {Bitcast{Int32}, {x}},
      {Concat{1}, {x, {{2, 2, 4}}}},
      {Pad{{0, 1, 0}, {0, 0, 2}}, {x, {{1, 1, 1}}}},
      {UpdateSlice{{0, 1, 0}}, {x, {{2, 2, 3}}}},
      {DynamicSlice{{1}, {2, 2, 4}}, {x, {{}, Int32}}},
      {DynamicUpdateSlice{{1}}, {x, {{2, 2, 4}}, {{}, Int64}}},
      {Gather{1}, {x, {{5, 2}, Int64}}},
      {GatherTuples{1}, {x, {{2, 5, 1}, Int64}}},
      {GatherElements{1}, {x, {{2, 5, 3}, Int64}}},
      {ScatterTuples{1, ScatterMode::Replace}, {x, {{2, 5, 1}, Int64}, {{2, 5, 4}}}},
      {ScatterElements{1, ScatterMode::Replace}, {x, {{2, 2, 3}, Int64}, {{2, 2, 3}}}},
      {ScatterElements{2, ScatterMode::Add}, {x, {{2, 3, 3}, Int64}, {{2, 3, 3}}}},
      {Softmax{1}, {x}},
      {Softmax{2, true}, {x}},
      {Norm{}, {x, {{4}}, {{4}}}},
      {ArgReduce{1}, {x}},
      {TopK{2, 2}, {x}},
      {MatMul{}, {x, {{1, 4, 5}}}},
      {MatMul{}, {x, {{2, 4, 5}}, {{5}}}},
      {Conv{sliding}, {x, {{2, 4, 5}}}},
      {Pool{Pooling::Max, {2}, sliding}, {x}},
      {Pool{Pooling::Max, {2}, sliding, false, true}, {x}},
      {Attention{}, {{{2, 2, 3, 4}}, {{2, 1, 5, 4}}, {{2, 1, 5, 6}}, {{1, 1, 3, 5}}}},
      {Factorize{Factorization::Determinant}, {{{2, 3, 3}}}},
      {TriangularSolve{true, true}, {{{2, 3, 3}}, x}},
      {Fourier{4}, {{{3, 4, 2}}}},
      {Quantize{steps}, {x}},
      {Dequantize{steps}, {{{2, 3, 4}, Uint8}}},
      {DynamicSteps{}, {x}},
  };
  for (int kind = 0; kind <= static_cast<int>(Reduction::SumOfAbsolutes); ++kind) {
    all.push_back({Reduce{static_cast<Reduction>(kind), {0, 2}, Float32}, {x}});
  }
  for (const Reduction kind : {Reduction::Sum, Reduction::Product, Reduction::Max}) {
    all.push_back({Cumulative{kind, 1, false, false}, {x}});
    all.push_back({Cumulative{kind, 1, true, true}, {x}});
  }
  return all;
}

/// Everything here is a constant, so the builder works it out at once.
class Trial {
 public:
  explicit Trial(const Example& example)
      : example_(example), operands_(draw()), axes_(example.op.axes(operands_)) {}

  void checkKeptAxes() {
    const Values results = run(example_.op, operands_);
    for (int kept = 0; kept < results.front().rank(); ++kept) {
      Values operands = operands_;
      forEachAxis([&](size_t operand, int axis, const OperandAxis& use) {
        if (use.role != AxisRole::Kept || use.resultAxis != kept) return;
        if (operands[operand].dim(axis) == 1 && axes_.of(operand).isRepeated) return;
        operands[operand] = shuffled(operands[operand], axis);
      });
      if (operands == operands_) continue;
      Values expected;
      for (const Value result : results) expected.push_back(shuffled(result, kept));
      requireClose(run(example_.op, operands), expected);
    }
  }

  void checkReducedAxes() {
    Values operands = operands_;
    forEachAxis([&](size_t operand, int axis, const OperandAxis& use) {
      if (use.role != AxisRole::Reduced) return;
      Value& x = operands[operand];
      Shape after(x.rank(), 0);
      after[axis] = 2;
      x = pad(b_, x, scalarLike(b_, use.identity.value_or(NAN), x), Shape(x.rank(), 0), after);
    });
    const Values expected = run(example_.op, operands_);
    Values results = run(example_.op, operands);
    for (Value& result : results) {
      const Shape& shape = expected.front().shape();
      result = b_.add(Slice{Shape(shape.size(), 0), Shape(shape.size(), 1), shape}, {result});
    }
    requireClose(results, expected);
  }

  void checkTransposing() {
    if (!axes_.isAligned()) return;
    const Values expected = run(example_.op, operands_);
    Permutation order = identityPermutation(operands_.front().rank());
    while (std::ranges::next_permutation(order).found) {
      Values sources;
      for (const Value operand : operands_)
        sources.push_back(transpose(b_, operand, inverse(order)));
      Values results = run(example_.op.after(operands_, {.untransposed = &order}), sources);
      for (Value& result : results) result = transpose(b_, result, order);
      requireClose(results, expected);
    }
  }

  void checkNewAxis() {
    if (!axes_.takesNewAxis()) return;
    Values others = draw();
    Values both;
    for (size_t index = 0; index < others.size(); ++index) {
      const Value own = operands_[index];
      if (axes_.of(index).isShared) {
        others[index] = own;
        both.push_back(axes_.isAligned() ? unsqueeze(b_, own, 0) : own);
      } else {
        both.push_back(stacked(own, others[index]));
      }
    }
    Values expected = run(example_.op, operands_);
    std::ranges::transform(expected, run(example_.op, others), expected.begin(),
                           [&](Value first, Value second) { return stacked(first, second); });
    requireClose(run(example_.op.after(operands_, {.newAxis = 2}), both), expected);
  }

  void checkMovedElements() {
    std::set<double> moved;
    for (size_t index = 0; index < operands_.size(); ++index) {
      if (!axes_.of(index).isMoved) continue;
      for (const double number : constantOf(operands_[index])->doubles()) moved.insert(number);
    }
    if (moved.empty()) return;
    const std::vector<double> given = constantOf(run(example_.op, operands_).front())->doubles();
    CHECK(std::ranges::all_of(given, [&](double number) { return moved.contains(number); }));
  }

 private:
  Values draw() {
    Values values;
    for (const OperandKind& kind : example_.operands) {
      std::vector<double> numbers(elementCount(kind.shape));
      for (double& number : numbers) {
        number = static_cast<double>(isFloat(kind.element) ? random_() % 4000 : random_() % 2);
        if (isFloat(kind.element)) number = number / 1000 - 2;
      }
      values.push_back(constant(b_, Tensor::fromDoubles(kind.element, kind.shape, numbers)));
    }
    return values;
  }

  Values run(const Op& op, const Values& operands) {
    std::vector<std::optional<Tensor>> tensors;
    for (const Value operand : operands) tensors.emplace_back(*constantOf(operand));
    const std::optional<std::vector<Tensor>> evaluated = evaluate(op, tensors, graph_.dims());
    REQUIRE(evaluated.has_value());
    Values results;
    for (const Tensor& tensor : *evaluated) results.push_back(constant(b_, tensor));
    return results;
  }

  void forEachAxis(const std::function<void(size_t, int, const OperandAxis&)>& visit) const {
    for (size_t operand = 0; operand < operands_.size(); ++operand) {
      for (int axis = 0; axis < operands_[operand].rank(); ++axis) {
        visit(operand, axis, axes_.of(operand).axes[axis]);
      }
    }
  }

  /// Reversed, with one position lost to a copy of another: a softmax would notice only the loss.
  Value shuffled(Value x, int axis) {
    const int64_t count = x.dim(axis).constant();
    std::vector<int64_t> order(count);
    for (int64_t index = 0; index < count; ++index) {
      order[index] = std::max(count - 1 - index, std::min<int64_t>(count - 1, 1));
    }
    return gather(b_, x, constant(b_, Tensor::fromIntegers(Int64, {count}, order)), axis);
  }

  Value stacked(Value first, Value second) {
    return concat(b_, {unsqueeze(b_, first, 0), unsqueeze(b_, second, 0)}, 0);
  }

  static void requireClose(const Values& actual, const Values& expected) {
    REQUIRE(typesOf(actual) == typesOf(expected));
    const auto isClose = [](double x, double y) { return x == y || std::abs(x - y) < 1e-4; };
    for (size_t index = 0; index < actual.size(); ++index) {
      CHECK(std::ranges::equal(constantOf(actual[index])->doubles(),
                               constantOf(expected[index])->doubles(), isClose));
    }
  }

  const Example& example_;
  std::mt19937 random_{1};
  Graph graph_{evaluate};
  Builder b_{graph_};
  Values operands_;
  Axes axes_;
};

void checkEveryExample(void (Trial::*check)()) {
  for (const Example& example : examples()) {
    INFO(std::string(example.op.name()) + example.op.fields(Fields::Purpose::Print).text());
    Trial trial(example);
    (trial.*check)();
  }
}

TEST_CASE("Each position of a kept axis is treated alone and alike") {
  checkEveryExample(&Trial::checkKeptAxes);
}

TEST_CASE("A reduced axis may be padded with its identity") {
  checkEveryExample(&Trial::checkReducedAxes);
}

TEST_CASE("An aligned primitive commutes with every transpose") {
  checkEveryExample(&Trial::checkTransposing);
}

TEST_CASE("A primitive that takes a new axis does the work of two calls at once") {
  checkEveryExample(&Trial::checkNewAxis);
}

TEST_CASE("A primitive that moves elements makes up none") {
  checkEveryExample(&Trial::checkMovedElements);
}

}  // namespace
}  // namespace rlx::compiler
