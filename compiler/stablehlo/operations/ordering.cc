#include <algorithm>
#include <limits>

#include "compiler/compose/sort.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/views.h"
#include "compiler/stablehlo/operations/bits.h"
#include "compiler/stablehlo/operations/scalar_regions.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

/// x in a type that the sorting kernel takes.
Value orderable(Builder& b, Value x) {
  const ElementType element = x.element();
  if (isFloat(element)) return elementSize(element) == 1 ? cast(b, x, ElementType::Float32) : x;
  return traitsOf(element).bits < 8 ? cast(b, x, ElementType::Int8) : x;
}

/// JAX sorts floats in the total order, once their zeros are equal and their NaNs the greatest.
/// That is the kernel's own order, so the float can be the key.
Value withoutStandardizing(Builder& b, Value key, const Values& scalars) {
  for (const Value scalar : scalars) {
    if (!isFloat(scalar.element())) continue;
    const Term x(b, scalar);
    const Term standard =
        choose(x.apply(Function::IsNan), x.like(std::numeric_limits<double>::quiet_NaN()),
               choose(equals(x, 0), x.like(0), x));
    if (key == totalOrderKey(standard).value()) return scalar;
  }
  return key;
}

/// One comparison of a comparator: the first element goes first if `lesser` < `greater`.
struct Comparison {
  Value lesser;
  Value greater;
};

/// The comparisons of `less(a) or (equal(a) and (less(b) or ...))`, or none for another formula.
std::vector<Comparison> comparisonsOf(Value verdict) {
  constexpr size_t kMaxKeys = 32;
  std::vector<Comparison> comparisons;
  while (comparisons.size() < kMaxKeys) {
    const Node* choice = appliedBy(verdict, Function::Or);
    const Node* less = appliedBy(choice != nullptr ? choice->operand(0) : verdict, Function::Less);
    if (less == nullptr) break;
    comparisons.push_back({less->operand(0), less->operand(1)});
    if (choice == nullptr) return comparisons;
    const Node* rest = appliedBy(choice->operand(1), Function::And);
    const Node* tie = rest != nullptr ? appliedBy(rest->operand(0), Function::Equal) : nullptr;
    if (tie == nullptr || !std::ranges::is_permutation(tie->operands, less->operands)) break;
    verdict = rest->operand(1);
  }
  return {};
}

/// Finds the keys that a comparator compares, so that the sorting kernel can take its place.
class SortKeys {
 public:
  SortKeys(Builder& b, const Body& comparator, const Arrays& arrays)
      : b_(b), comparator_(comparator), arrays_(arrays) {
    for (const Value part : partsOf(arrays)) scalars_.push_back({part.element(), {}});
  }

  /// The comparator's verdict on two tuples of parts.
  Value verdict(const Values& first, const Values& second) const {
    const Arrays left = fromParts(first, arrays_);
    const Arrays right = fromParts(second, arrays_);
    Arrays arguments;
    for (size_t index = 0; index < left.size(); ++index) {
      arguments.insert(arguments.end(), {left[index], right[index]});
    }
    const Arrays results = comparator_.run(arguments);
    if (results.size() != 1 || results.front().real.type() != Type{ElementType::Bool, {}}) {
      fail("its comparator must give one bool");
    }
    return results.front().real;
  }

  /// For each key, whether it descends. Empty unless each comparison has one function of the first
  /// element on one side, and the same function of the second on the other. The builder merges
  /// equal nodes, so that shows in which sides stay the same when an element is exchanged.
  std::vector<bool> directions() const {
    Types twice = scalars_;
    twice.insert(twice.end(), scalars_.begin(), scalars_.end());
    std::vector<bool> descends;
    b_.buildRegion(twice, [&](const Values& parameters) {
      const auto middle = parameters.begin() + std::ssize(scalars_);
      const Values x(parameters.begin(), middle);
      const Values y(middle, parameters.end());
      const std::vector<Comparison> given = comparisonsOf(verdict(x, y));
      const std::vector<Comparison> ofX = comparisonsOf(verdict(x, x));
      const std::vector<Comparison> ofY = comparisonsOf(verdict(y, y));
      if (ofX.size() != given.size() || ofY.size() != given.size()) return Values();
      for (size_t key = 0; key < given.size(); ++key) {
        const auto compares = [&](const Comparison& first, const Comparison& second) {
          return first.lesser == first.greater && second.lesser == second.greater &&
                 given[key].lesser == first.lesser && given[key].greater == second.lesser;
        };
        if (!compares(ofX[key], ofY[key]) && !compares(ofY[key], ofX[key])) {
          descends.clear();
          break;
        }
        descends.push_back(!compares(ofX[key], ofY[key]));
      }
      return Values();
    });
    return descends;
  }

  /// Each key of each element.
  Values keys() const {
    const auto ofScalars = [&](const Values& x) {
      Values found;
      for (const Comparison& each : comparisonsOf(verdict(x, x))) {
        found.push_back(withoutStandardizing(b_, each.lesser, x));
      }
      return found;
    };
    return ScalarBody(b_, "comparator", ofScalars, elements(1)).apply(partsOf(arrays_));
  }

  /// For the sorting network, which gives it the first and the second element of each part in turn.
  ScalarBody general() const {
    const auto ofPairs = [this](const Values& pairs) {
      Values sides[2];
      for (size_t index = 0; index < pairs.size(); ++index)
        sides[index % 2].push_back(pairs[index]);
      return Values{verdict(sides[0], sides[1])};
    };
    return {b_, "comparator", ofPairs, elements(2)};
  }

 private:
  std::vector<ElementType> elements(size_t repeats) const {
    std::vector<ElementType> list;
    for (const Type& type : scalars_) list.insert(list.end(), repeats, type.element);
    return list;
  }

  Builder& b_;
  const Body& comparator_;
  const Arrays& arrays_;
  Types scalars_;
};

/// Always stable.
Arrays sorted(Builder& b, const Arrays& arrays, const Body& comparator, int axis) {
  const SortKeys finder(b, comparator, arrays);
  Values tensors = partsOf(arrays);
  const size_t count = tensors.size();
  const std::vector<bool> descends = finder.directions();
  if (descends.empty()) {
    const ScalarBody body = finder.general();
    const auto precedes = [&](const Values& pairs) { return body.apply(pairs).front(); };
    tensors = sortBy(b, tensors, precedes, axis, false);
  } else {
    // A stable sort by each key, from the last to the first.
    for (const Value key : finder.keys()) tensors.push_back(orderable(b, key));
    for (size_t key = descends.size(); key-- > 0;) {
      tensors.resize(count + key + 1);
      const size_t position = std::ranges::find(tensors, tensors.back()) - tensors.begin();
      tensors = sortByKey(b, tensors, position, axis, descends[key]);
    }
  }
  tensors.resize(count);
  return fromParts(tensors, arrays);
}

Arrays importSort(const Call& call, Builder& b) {
  const Arrays arrays = withOneShape(b, call.operands());
  const int axis = normalizeAxis(call.integer("dimension", -1), arrays.front().rank());
  return sorted(b, arrays, call.body(), axis);
}

Arrays importTopK(const Call& call, Builder& b) {
  const Value x = call.real(0);
  const Dim k = call.operandCount() > 1 ? call.extents(1, 1).front() : Dim(call.integer("k"));
  const TopK op{normalizeAxis(-1, x.rank()), k, call.integer("largest", 1) != 0};
  // The kernel's order of floats has equal zeros and no negative NaN.
  const Value key = isFloat(x.element()) ? totalOrderKey({b, x}).value() : x;
  const Values found = b.addNode(op, {orderable(b, key)});
  return {key == x ? cast(b, found[0], x.element()) : gatherElements(b, x, found[1], -1),
          cast(b, found[1], call.resultType(1).element)};
}

/// The exact answer is one of those that it allows.
Arrays importApproximateTopK(const Call& call, Builder& b) {
  const size_t count = std::max<size_t>(call.resultCount(), 1);
  Arrays arrays;
  for (size_t index = 0; index < count; ++index) arrays.push_back(call.operand(index));
  arrays = withOneShape(b, arrays);
  const int axis = call.axis("reduction_dim", arrays.front().rank());
  const Dim extent = arrays.front().dim(axis);
  const Shape shape = call.resultShape();
  if (std::ssize(shape) != arrays.front().rank()) fail("its results must have its operands' rank");
  const Requirement fits = TopK::requirementOn(shape[axis], extent);
  b.require(fits.condition, fits.message, fits.arguments);
  const Values parts = partsOf(sorted(b, arrays, call.body(), axis));
  return fromParts(sliceEach(b, parts, axis, 0, shape[axis]), arrays);
}

}  // namespace

OperationTable orderingOperations() {
  return {
      {"@ApproxTopK", importApproximateTopK},
      {"@mhlo.topk", importTopK},
      {"@stablehlo.dynamic_approx_top_k", importApproximateTopK},
      {"@stablehlo.dynamic_top_k", importTopK},
      {"chlo.top_k", importTopK},
      {"stablehlo.sort", importSort},
  };
}

}  // namespace rlx::compiler::stablehlo
