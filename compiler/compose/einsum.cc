#include "compiler/compose/einsum.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

constexpr std::string_view kEllipsis = "...";
/// The labels of the axes that an ellipsis stands for, aligned at the right.
constexpr std::string_view kEllipsisLabels = "0123456789:;";
static_assert(kEllipsisLabels.size() == kMaxRank);

/// A tensor with a label for each axis.
struct Factor {
  Value value;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int axisOf(char label) const { return static_cast<int>(labels.find(label)); }
  Shape extentsOf(std::string_view some) const {
    Shape shape;
    for (const char label : some) shape.push_back(value.dim(axisOf(label)));
    return shape;
  }
  Value arranged(Builder& b, std::string_view order) const {
    Permutation permutation;
    for (const char label : order) permutation.push_back(axisOf(label));
    return transpose(b, value, permutation);
  }
};

std::string expandEllipsis(std::string term, size_t axes) {
  const size_t at = term.find(kEllipsis);
  if (at != std::string::npos) term.erase(at, kEllipsis.size());
  if (!std::ranges::all_of(term, [](unsigned char label) { return std::isalpha(label) != 0; })) {
    fail("its equation has the term \"{}\", which is not letters and one ellipsis", term);
  }
  if (at == std::string::npos) return term;
  return term.insert(at, kEllipsisLabels.substr(kEllipsisLabels.size() - axes));
}

struct Equation {
  std::vector<Factor> factors;
  std::string result;
};

Equation parseEquation(std::string equation, const Values& inputs) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow);
  if (std::ranges::count(left, ',') + 1 != std::ssize(inputs)) {
    fail("its equation \"{}\" doesn't have a term for each of {} inputs", equation, inputs.size());
  }
  Equation parsed;
  size_t start = 0;
  int64_t longestEllipsis = 0;
  for (const Value input : inputs) {
    const std::string term = left.substr(start, left.find(',', start) - start);
    start += term.size() + 1;
    const int64_t unnamed =
        std::max<int64_t>(0, input.rank() - std::ssize(expandEllipsis(term, 0)));
    longestEllipsis = std::max(longestEllipsis, unnamed);
    parsed.factors.push_back({input, expandEllipsis(term, unnamed)});
    if (std::ssize(parsed.factors.back().labels) != input.rank()) {
      fail("the term \"{}\" doesn't suit {}", term, input.type().text());
    }
  }
  std::string result(kEllipsis);
  if (arrow != std::string::npos) {
    result = equation.substr(arrow + 2);
  } else {
    for (char label = 'A'; label <= 'z'; ++label) {
      if (std::ranges::count(left, label) == 1) result += label;
    }
  }
  parsed.result = expandEllipsis(result, longestEllipsis);
  for (const char label : parsed.result) {
    const auto hasLabel = [&](const Factor& factor) { return factor.has(label); };
    if (std::ranges::count(parsed.result, label) > 1 ||
        std::ranges::none_of(parsed.factors, hasLabel)) {
      fail("the result's label '{}' is repeated, or is in no input", label);
    }
  }
  return parsed;
}

/// Where a label is repeated, only the diagonal remains.
Factor withoutRepeats(Builder& b, const Factor& factor) {
  for (int first = 0; first < factor.value.rank(); ++first) {
    const char label = factor.labels[first];
    const auto second = static_cast<int>(factor.labels.rfind(label));
    if (second == first) continue;
    const Dim extent = factor.value.dim(first);
    b.require(isEqual(extent, factor.value.dim(second)),
              text("the label '{}' has extents {{}} and {{}} in one input", label),
              {extent, factor.value.dim(second)});
    Value square = moveAxis(b, factor.value, second, first + 1);
    Shape shape = square.shape();
    shape.erase(shape.begin() + first);
    shape[first] = extent * extent;
    square = sliceAxis(b, reshape(b, square, shape), first, 0, extent, extent + 1);
    return withoutRepeats(b, {square, std::string(factor.labels).erase(second, 1)});
  }
  return factor;
}

/// Gives each label one extent. An axis of extent 1 that would only be repeated is dropped.
void broadcastLabels(Builder& b, std::vector<Factor>& factors) {
  std::map<char, Dim> extents;
  for (const Factor& factor : factors) {
    for (const char label : factor.labels) {
      const Dim own = factor.value.dim(factor.axisOf(label));
      Dim& common = extents.try_emplace(label, own).first->second;
      b.require(either(isEqual(own, common), either(isEqual(own, 1), isEqual(common, 1))),
                "axes with one label have extents {} and {}", {common, own});
      common = broadcastOf(common, own);
    }
  }
  for (Factor& factor : factors) {
    Shape shape;
    for (const char label : std::string(factor.labels)) {
      const int axis = factor.axisOf(label);
      if (factor.value.dim(axis) == 1 && extents[label] != 1) {
        factor = {squeeze(b, factor.value, axis), factor.labels.erase(axis, 1)};
      } else {
        shape.push_back(extents[label]);
      }
    }
    factor.value = broadcastTo(b, factor.value, shape);
  }
}

Factor sumAllBut(Builder& b, const Factor& factor, std::string_view needed) {
  std::vector<int> axes;
  std::string labels;
  for (const char label : factor.labels) {
    if (needed.find(label) == std::string_view::npos) {
      axes.push_back(factor.axisOf(label));
    } else {
      labels += label;
    }
  }
  if (axes.empty()) return factor;
  return {dropAxes(b, reduce(b, factor.value, Reduction::Sum, axes), axes), labels};
}

/// The product, summed over the labels that are not needed later.
Factor contract(Builder& b, Factor left, Factor right, const std::string& needed) {
  // Only the right side of a product is packed at compile time.
  if (constantOf(left.value) != nullptr) std::swap(left, right);
  left = sumAllBut(b, left, needed + right.labels);
  right = sumAllBut(b, right, needed + left.labels);
  std::string batch;
  std::string rows;
  std::string depth;
  for (const char label : left.labels) {
    std::string& shared = needed.find(label) != std::string::npos ? batch : depth;
    (right.has(label) ? shared : rows) += label;
  }
  std::string columns = right.labels;
  std::erase_if(columns, [&](char label) { return left.has(label); });

  const auto matrices = [&](const Factor& factor, const std::string& down,
                            const std::string& across) {
    Shape shape = factor.extentsOf(batch);
    shape.push_back(product(factor.extentsOf(down)));
    shape.push_back(product(factor.extentsOf(across)));
    return reshape(b, factor.arranged(b, batch + down + across), shape);
  };
  const Value x = matrices(left, rows, depth);
  const Value y = matrices(right, depth, columns);
  Shape shape = left.extentsOf(batch + rows);
  for (const Dim extent : right.extentsOf(columns)) shape.push_back(extent);
  return {reshape(b, depth.empty() ? multiply(b, x, y) : matMul(b, x, y), shape),
          batch + rows + columns};
}

}  // namespace

Value einsum(Builder& b, const std::string& terms, const Values& inputs) {
  const ElementType element = inputs.front().element();
  Equation equation = parseEquation(terms, inputs);
  std::vector<Factor>& rest = equation.factors;
  for (Factor& factor : rest) {
    factor = withoutRepeats(b, {cast(b, factor.value, computeTypeOf(element)), factor.labels});
  }
  broadcastLabels(b, rest);
  Factor total = rest.front();
  rest.erase(rest.begin());
  while (!rest.empty()) {
    // Taking next the factor that shares the most labels avoids large outer products.
    const auto next = std::ranges::max_element(rest, {}, [&](const Factor& factor) {
      return std::ranges::count_if(factor.labels, [&](char label) { return total.has(label); });
    });
    const Factor factor = std::move(*next);
    rest.erase(next);
    std::string needed = equation.result;
    for (const Factor& later : rest) needed += later.labels;
    total = contract(b, total, factor, needed);
  }
  return cast(b, sumAllBut(b, total, equation.result).arranged(b, equation.result), element);
}

}  // namespace rlx::compiler
