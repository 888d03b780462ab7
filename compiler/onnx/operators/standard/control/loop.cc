// ONNX's Loop.
#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/graph/errors.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/graph/item_loop.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// A loop that carries a sequence is unrolled up to these sizes, so that the sequence stays a list.
constexpr int64_t kMaxUnrolledTrips = 256;
constexpr int64_t kMaxUnrolledNodes = 8192;

/// Abandons a body that was built on the guess that its condition stays true.
struct ConditionVaries : std::exception {};

bool isAlwaysTrue(Value condition) {
  return splatOf(condition) == 1;
}

class LoopImporter {
 public:
  LoopImporter(const OnnxNode& node, Builder& b)
      : node_(node), b_(b), call_(node.call()), body_(*call_.graphs("body").front()) {
    for (size_t index = 2; index < node.inputCount(); ++index)
      carries_.push_back(call_.item(index));
    if (body_.outputs.size() <= carries_.size()) {
      fail("its body gives {} values, but must give the condition and {} carried values",
           body_.outputs.size(), carries_.size());
    }
    if (node.hasInput(0)) maxTrips_ = maxOf(inputDim(node, b, 0), 0);
    start_ = node.hasInput(1) ? condition(node.input(1)) : scalar(b, 1, ElementType::Bool);
  }

  Items run() {
    LoopResults results;
    try {
      results = build();
    } catch (const RankConflict&) {
      results = buildAfterFirstTrip();
    }
    Items outputs = results.carries;
    outputs.insert(outputs.end(), results.rows.begin(), results.rows.end());
    return outputs;
  }

 private:
  struct Trip {
    Value goesOn;
    LoopResults results;
  };

  LoopResults build() {
    const bool isEndless = maxTrips_.range().lower > kMaxExtent;
    if (!isEndless && !call_.importer.conditionalLoops.contains(&call_.spec)) {
      try {
        return shouldUnroll() ? unroll() : buildCounted();
      } catch (const ConditionVaries&) {
        call_.importer.conditionalLoops.insert(&call_.spec);
      }
    }
    return buildConditional();
  }

  /// A carry may get its rank from the first trip, as a sum that starts from a scalar 0 does.
  LoopResults buildAfterFirstTrip() {
    b_.require(both(isLess(0, maxTrips_), readDims(b_, start_).front()),
               "it runs no trip, but was compiled for the ranks that its first trip gives");
    const Trip first = importTrip(dimScalar(b_, 0), carries_, -1);
    carries_ = first.results.carries;
    start_ = first.goesOn;
    maxTrips_ = maxTrips_ - 1;
    firstTrip_ = 1;
    LoopResults results = build();
    for (size_t index = 0; index < results.rows.size(); ++index) {
      const Value row = unsqueeze(b_, first.results.rows[index], 0);
      results.rows[index] = concat(b_, {row, results.rows[index]}, 0);
    }
    return results;
  }

  Value condition(Value value) {
    TypeRule::requireElement(value, ElementType::Bool);
    return asScalar(b_, value, "its condition");
  }

  /// Some exporters declare the trip number and the condition with rank 1, and rely on it.
  Value asDeclared(Value value, size_t input) {
    const bool isVector = input < body_.inputs.size() && body_.inputs[input].shape &&
                          body_.inputs[input].shape->size() == 1;
    return isVector ? withRank(b_, value, 1) : value;
  }

  /// Tells what is known of the trip number, and of the carries that the body only hands on.
  void assumeRanges(Value trip, const Items& carries) {
    if (trip.producer() != nullptr) return;
    IndexRanges& ranges = call_.importer.movingSlices.ranges;
    ranges.assumeTrip(trip, maxTrips_);
    std::unordered_map<std::string_view, std::string_view> copied;
    for (const NodeSpec& node : body_.nodes) {
      if (node.qualifiedType() != "Identity" || node.inputs.empty() || node.outputs.empty())
        continue;
      copied[node.outputs.front()] = node.inputs.front();
    }
    for (size_t index = 0; index < carries.size() && 2 + index < body_.inputs.size(); ++index) {
      const std::string& before = body_.inputs[2 + index].name;
      const std::string& after = body_.outputs[1 + index];
      const bool isHandedOn =
          after == before || (copied.contains(after) && copied[after] == before);
      if (!isHandedOn || !carries[index].isTensor() || !carries_[index].isTensor()) continue;
      ranges.assume(carries[index].tensor(), ranges.boundsOf(carries_[index].tensor()));
    }
  }

  Trip importTrip(Value trip, const Items& carries, int64_t instance) {
    assumeRanges(trip, carries);
    trip = add(b_, trip, dimScalar(b_, firstTrip_));
    // No trip starts unless the condition is true.
    Items arguments = {asDeclared(trip, 0), asDeclared(scalar(b_, 1, ElementType::Bool), 1)};
    arguments.insert(arguments.end(), carries.begin(), carries.end());
    const Items outputs = call_.importGraph("body", 0, arguments, instance);
    const auto firstRow = outputs.begin() + 1 + std::ssize(carries);
    Trip result{condition(outputs.front().tensor()), {{outputs.begin() + 1, firstRow}}};
    for (auto row = firstRow; row != outputs.end(); ++row)
      result.results.rows.push_back(row->tensor());
    return result;
  }

  LoopResults importCountedTrip(Value trip, const Items& carries, int64_t instance) {
    const Trip result = importTrip(trip, carries, instance);
    // ONNX ignores the body's condition where the loop is given none. No author who computes one
    // means that, and ONNX Runtime obeys it.
    if (!isAlwaysTrue(result.goesOn)) throw ConditionVaries();
    return result.results;
  }

  bool shouldUnroll() const {
    if (!maxTrips_.isConstant() || !isAlwaysTrue(start_)) return false;
    const int64_t trips = maxTrips_.constant();
    return !std::ranges::all_of(carries_, &Item::isTensor) && trips > 0 &&
           trips <= kMaxUnrolledTrips && trips * std::ssize(body_.nodes) <= kMaxUnrolledNodes;
  }

  LoopResults unroll() {
    LoopResults results{carries_};
    std::vector<Values> stacks(body_.outputs.size() - 1 - carries_.size());
    for (int64_t trip = 0; trip < maxTrips_.constant(); ++trip) {
      results = importCountedTrip(dimScalar(b_, trip), results.carries, trip);
      for (size_t index = 0; index < stacks.size(); ++index) {
        stacks[index].push_back(results.rows[index]);
      }
    }
    for (size_t index = 0; index < stacks.size(); ++index) {
      results.rows[index] = stack(b_, stacks[index], 0);
    }
    return results;
  }

  LoopResults buildCounted() {
    // Reading a condition as a Dim costs more than a loop that tests it.
    const std::optional<Shape> starts = knownDims(start_);
    if (!starts) throw ConditionVaries();
    return buildItemLoop(
        b_, select(starts->front(), maxTrips_, 0), false, carries_,
        [&](Value trip, const Items& now) { return importCountedTrip(trip, now, 0); });
  }

  LoopResults buildConditional() {
    Items carries = carries_;
    carries.insert(carries.begin(), start_);
    LoopResults results =
        buildItemLoop(b_, maxTrips_, true, carries, [&](Value trip, const Items& now) {
          Trip next = importTrip(trip, {now.begin() + 1, now.end()}, 0);
          next.results.carries.insert(next.results.carries.begin(), next.goesOn);
          return next.results;
        });
    results.carries.erase(results.carries.begin());
    return results;
  }

  const OnnxNode& node_;
  Builder& b_;
  NodeCall& call_;
  const GraphSpec& body_;
  Items carries_;
  Dim maxTrips_ = kNoUpperBound;
  Value start_;
  int64_t firstTrip_ = 0;
};

Items importLoop(const OnnxNode& node, Builder& b) {
  return LoopImporter(node, b).run();
}

}  // namespace

OperatorTable loopOperators() {
  return {{kOnnxDomain, "Loop", importLoop}};
}

}  // namespace rlx::compiler
