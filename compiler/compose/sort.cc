#include "compiler/compose/sort.h"

#include <algorithm>

#include "compiler/compose/term.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// In each round of Batcher's bitonic network, position i meets position i xor the round's mask,
/// and the lesser element goes to the lower one. So positions past the end can simply be left out.
Value bitonicMasks(Builder& b, Dim length) {
  std::vector<int64_t> masks;
  Dim rounds = 0;
  for (int64_t block = 1; block < std::min(length.range().upper, kMaxExtent); block *= 2) {
    const int64_t earlier = std::ssize(masks);
    masks.push_back(2 * block - 1);
    for (int64_t distance = block / 2; distance > 0; distance /= 2) masks.push_back(distance);
    rounds = rounds + isLess(block, length) * (std::ssize(masks) - earlier);
  }
  const Tensor all = Tensor::fromIntegers(ElementType::Int64, {std::ssize(masks)}, masks);
  return sliceAxis(b, constant(b, all), 0, 0, rounds);
}

class SortingNetwork {
 public:
  SortingNetwork(Builder& b, const Comparator& comparator, int axis, bool descending)
      : b_(b), comparator_(comparator), axis_(axis), descending_(descending) {}

  /// Where each element of the sorted tensors comes from.
  Value order(const Values& tensors) const {
    const Value x = tensors.front();
    Shape alongAxis(x.rank(), 1);
    alongAxis[axis_] = x.dim(axis_);
    const Term position = positions(b_, x.dim(axis_), ElementType::Int64);
    LoopInputs inputs{.carries = tensors, .scanned = {bitonicMasks(b_, x.dim(axis_))}};
    inputs.maxTrips = inputs.scanned.front().dim(0);
    inputs.carries.push_back(broadcastTo(b_, position.reshaped(alongAxis), x.shape()));
    const auto round = [&](Value /*trip*/, const Values& carries, const Values& masks) {
      const Term other(b_, applyFunction(b_, Function::Xor, {position, masks.front()}));
      const Term partner = choose(other < other.likeDim(x.dim(axis_)), other, position);
      const Values low = gatherEach(carries, atMost(position, partner));
      const Values high = gatherEach(carries, atLeast(position, partner));
      const Term takesLow = equals(isInOrder(low, high), (position < partner).reshaped(alongAxis));
      Values next;
      for (size_t index = 0; index < low.size(); ++index) {
        next.push_back(where(b_, takesLow, low[index], high[index]));
      }
      return next;
    };
    return buildLoop(b_, inputs, round).back();
  }

 private:
  Values gatherEach(Values tensors, Value indices) const {
    for (Value& tensor : tensors) tensor = gather(b_, tensor, indices, axis_);
    return tensors;
  }

  Term precedes(const Values& first, const Values& second) const {
    Values arguments;
    for (size_t index = 0; index + 1 < first.size(); ++index) {
      arguments.push_back(descending_ ? second[index] : first[index]);
      arguments.push_back(descending_ ? first[index] : second[index]);
    }
    return {b_, comparator_(arguments)};
  }

  /// The last tensor holds the original positions, which settle ties and so make the sort stable.
  Term isInOrder(const Values& low, const Values& high) const {
    const Term isReversed = precedes(high, low);
    const Term cameFirst = Term(b_, low.back()) < high.back();
    return (precedes(low, high) | cameFirst) & isReversed.apply(Function::Not);
  }

  Builder& b_;
  const Comparator& comparator_;
  int axis_;
  bool descending_;
};

/// Fills in the tensors that `results` lacks, from the positions at its end.
Values inOrder(Builder& b, const Values& tensors, Values results, int axis) {
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (!results[index]) results[index] = gatherElements(b, tensors[index], results.back(), axis);
  }
  return results;
}

}  // namespace

Values sortByKey(Builder& b, const Values& tensors, size_t key, int axis, bool descending) {
  const Values sorted = sort(b, tensors[key], axis, descending);
  Values results(tensors.size() + 1);
  results[key] = sorted.front();
  results.back() = sorted.back();
  return inOrder(b, tensors, results, axis);
}

Values sortBy(Builder& b, const Values& tensors, const Comparator& comparator, int axis,
              bool descending) {
  Values results(tensors.size() + 1);
  results.back() = SortingNetwork(b, comparator, axis, descending).order(tensors);
  return inOrder(b, tensors, results, axis);
}

}  // namespace rlx::compiler
