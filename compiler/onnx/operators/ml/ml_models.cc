// Linear models and support vector machines.
#include <numeric>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/ml/ml.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

constexpr std::string_view kLabels = "classlabels_ints";

/// An attribute that holds `rows` rows of equal length, as the columns of a matrix.
Term columnsOf(const OnnxNode& node, Builder& b, std::string_view name, int64_t rows) {
  const std::vector<double> values = node.reals(name);
  if (rows < 1 || std::ssize(values) % rows != 0) {
    fail("its {} {} don't divide into {} rows", values.size(), name, rows);
  }
  return {b,
          transpose(b, realVector(b, values).reshaped({rows, std::ssize(values) / rows}), {1, 0})};
}

Term times(Term x, Value y) {
  return {x.builder(), matMul(x.builder(), x, y)};
}

Term plusOffsets(const OnnxNode& node, Term scores, std::string_view name) {
  if (node.reals(name).empty()) return scores;
  Builder& b = scores.builder();
  return scores + broadcastTo(b, realVector(b, node.reals(name)), scores.value().shape());
}

Term linearScores(const OnnxNode& node, Builder& b, int64_t count, std::string_view offsets) {
  return plusOffsets(node, times(featuresOf(node, b), columnsOf(node, b, "coefficients", count)),
                     offsets);
}

Value importLinearRegressor(const OnnxNode& node, Builder& b) {
  const Term scores = linearScores(node, b, node.integer("targets", 1), "intercepts");
  return transformed(scores, postTransformOf(node)).as(ElementType::Float32);
}

Values importLinearClassifier(const OnnxNode& node, Builder& b) {
  const int64_t classes = classCount(node, kLabels);
  const bool isOneMargin = classes == 2 && (node.reals("intercepts").size() == 1 ||
                                            featuresOf(node, b).value().dim(1) ==
                                                std::ssize(node.reals("coefficients")));
  Term scores = linearScores(node, b, isOneMargin ? 1 : classes, "intercepts");
  if (isOneMargin) scores = bothSides(scores);
  return classify(node, kLabels, scores, scores);
}

/// [rows, vectors]: the kernel function of each row and each support vector.
Term similarities(const OnnxNode& node, Builder& b, int64_t count) {
  enum Kernel : uint8_t { Linear, Polynomial, Radial, Sigmoid };
  const size_t kernel = node.choiceIndex("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<double> parameters = node.reals("kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0];
  const Term x = featuresOf(node, b);
  const Term vectors = columnsOf(node, b, "support_vectors", count);
  const Term products = times(x, vectors);
  if (kernel == Linear) return products;
  if (kernel == Radial) {
    const Term distances = products * -2 + reduce(b, x, Reduction::SumOfSquares, {1}) +
                           reduce(b, vectors, Reduction::SumOfSquares, {0});
    return (distances * -gamma).apply(Function::Exp);
  }
  const Term line = products * gamma + parameters[1];
  if (kernel == Sigmoid) return line.apply(Function::Tanh);
  return {b, applyFunction(b, Function::Power, {line, line.like(parameters[2])})};
}

Value importSvmRegressor(const OnnxNode& node, Builder& b) {
  const int64_t count = node.integer("n_supports", 0);
  const Term features = count > 0 ? similarities(node, b, count) : featuresOf(node, b);
  Term scores = plusOffsets(node, times(features, columnsOf(node, b, "coefficients", 1)), "rho");
  if (node.flag("one_class")) scores = choose(scores > 0, scores.like(1), -1);
  return transformed(scores, postTransformOf(node)).as(ElementType::Float32);
}

/// The contests between each two classes, in the order (0, 1), (0, 2), ..., (1, 2), ...
struct Contests {
  Extents first;
  Extents second;
  /// [classes, classes]: the contest that the row's class wins over the column's, counting those
  /// in which it is second after all the others. The diagonal names one past those.
  Extents table;

  explicit Contests(int64_t classes) : table(classes * classes, classes * (classes - 1)) {
    for (int64_t one = 0; one < classes; ++one) {
      for (int64_t other = one + 1; other < classes; ++other) {
        table[one * classes + other] = std::ssize(first);
        table[other * classes + one] = std::ssize(first) + classes * (classes - 1) / 2;
        first.push_back(one);
        second.push_back(other);
      }
    }
  }

  /// From the first class's share of each contest to [rows, classes, classes].
  Term shares(Term firstShares, int64_t classes) const {
    Builder& b = firstShares.builder();
    const Value both = concat(b, {firstShares, 1 - firstShares}, 1);
    return {b, gather(b, withExtent(b, both, 1, both.dim(1) + 1),
                      integerVector(b, table).reshaped({classes, classes}), 1)};
  }
};

/// [vectors, contests]: what each support vector adds to each contest's margin.
Term contestWeights(const OnnxNode& node, Builder& b, const Contests& contests,
                    const Extents& starts) {
  const std::vector<double> coefficients = node.reals("coefficients");
  const int64_t vectors = starts.back();
  const int64_t count = std::ssize(contests.first);
  if (std::ssize(coefficients) != vectors * (std::ssize(starts) - 2)) {
    fail("it has {} coefficients for {} support vectors", coefficients.size(), vectors);
  }
  std::vector<double> weights(vectors * count);
  for (int64_t contest = 0; contest < count; ++contest) {
    const auto enter = [&](int64_t own, int64_t row) {
      for (int64_t vector = starts[own]; vector < starts[own + 1]; ++vector) {
        weights[vector * count + contest] = coefficients[row * vectors + vector];
      }
    };
    enter(contests.first[contest], contests.second[contest] - 1);
    enter(contests.second[contest], contests.first[contest]);
  }
  return realVector(b, weights).reshaped({vectors, count});
}

/// Class probabilities [rows, classes] from pairwise ones, by the second method of Wu, Lin and
/// Weng: coordinate descent on p'Qp. It stops where LIBSVM's does, so that the digits agree.
Term coupleProbabilities(Term wins, int64_t classes) {
  constexpr int64_t kMaxSweeps = 100;
  Builder& b = wins.builder();
  const Term losses(b, transpose(b, wins, {0, 2, 1}));
  const Term place = positions(b, classes, ElementType::Int64).reshaped({classes, 1});
  const Term diagonal(b, reduce(b, losses, Reduction::SumOfSquares, {2}));
  const Term quadratic = choose(equals(place, iota(b, classes)), diagonal, -(wins * losses));
  const auto slopes = [&](Term estimate) {
    const Term gradient = times(quadratic, estimate);
    return gradient - reduce(b, gradient * estimate, Reduction::Sum, {1});
  };
  const auto improve = [&](Value which, const Values& carries, const Values& /*rows*/) {
    const Term estimate(b, carries[0]);
    const Term moved =
        choose(equals(place, which), estimate - slopes(estimate) / diagonal, estimate);
    return Values{moved / reduce(b, moved, Reduction::Sum, {1})};
  };
  const auto sweep = [&](Value /*trip*/, const Values& carries, const Values& /*rows*/) {
    const Term error(b,
                     reduce(b, slopes({b, carries[1]}).apply(Function::Abs), Reduction::Max, {1}));
    const Term goesOn = error >= 0.005 / static_cast<double>(classes);
    LoopInputs inner;
    inner.maxTrips = classes;
    inner.carries = {carries[1]};
    const Term left(b, reduce(b, goesOn.as(ElementType::Int64), Reduction::Sum, {0}));
    return Values{(left > 0).reshaped({}),
                  where(b, goesOn, buildLoop(b, inner, improve)[0], carries[1])};
  };
  LoopInputs outer;
  outer.maxTrips = kMaxSweeps;
  outer.conditional = true;
  outer.carries = {
      scalar(b, 1, ElementType::Bool),
      broadcastTo(b, wins.like(1 / static_cast<double>(classes)), diagonal.value().shape())};
  return {b, squeeze(b, buildLoop(b, outer, sweep)[1], 2)};
}

Values importSvmClassifier(const OnnxNode& node, Builder& b) {
  const int64_t classes = classCount(node, kLabels);
  const Extents sizes = node.integers("vectors_per_class");
  if (std::ranges::all_of(sizes, [](int64_t size) { return size == 0; })) {
    const Term scores = linearScores(node, b, classes, "rho");
    return classify(node, kLabels, scores, scores);
  }
  if (classes < 2 || std::ssize(sizes) != classes || std::ranges::min(sizes) < 0 ||
      std::ranges::max(sizes) > std::ssize(node.reals("coefficients")) ||
      std::ssize(node.reals("rho")) != classes * (classes - 1) / 2) {
    fail("its vectors_per_class and rho don't suit {} classes", classes);
  }
  Extents starts(classes + 1, 0);
  std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
  const Contests contests(classes);
  const Term margins = plusOffsets(
      node, times(similarities(node, b, starts.back()), contestWeights(node, b, contests, starts)),
      "rho");
  const Term victories = contests.shares((margins > 0).as(ElementType::Float64), classes);
  const Term votes(b, squeeze(b, reduce(b, victories, Reduction::Sum, {2}), 2));
  if (node.reals("prob_a").empty()) {
    return classify(node, kLabels, votes, classes == 2 ? bothSides(margins) : margins);
  }
  constexpr double kLeast = 1e-7;
  const Term logits = plusOffsets(node, margins * realVector(b, node.reals("prob_a")), "prob_b");
  const Term chances = clamped((-logits).apply(Function::Sigmoid), kLeast, 1 - kLeast);
  return classify(node, kLabels, votes,
                  coupleProbabilities(contests.shares(chances, classes), classes));
}

}  // namespace

OperatorTable mlModelOperators() {
  return {
      {kMlDomain, "LinearClassifier", importLinearClassifier},
      {kMlDomain, "LinearRegressor", importLinearRegressor},
      {kMlDomain, "SVMClassifier", importSvmClassifier},
      {kMlDomain, "SVMRegressor", importSvmRegressor},
  };
}

}  // namespace rlx::compiler
