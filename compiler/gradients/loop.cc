// The gradient of a Loop is a loop over the same trips, last to first. It carries the gradients of
// the carries and the sums of the outer values that the body uses, and stacks the gradients of the
// scanned rows.
#include "compiler/gradients/sweep.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler::gradients {
namespace {

/// What is stacked on each trip: the carries as it finds them, but for the condition, which is
/// true, and then the kept values.
Values trajectoryOf(const Node& node) {
  const Loop& op = *node.as<Loop>();
  const Region& body = *node.regions.front();
  const auto carries = body.parameters.begin() + 1;
  Values values(carries + (op.conditional ? 1 : 0), carries + op.carryCount);
  for (const Value value : keptValuesOf(body)) values.push_back(value);
  return values;
}

class LoopReversal {
 public:
  LoopReversal(Sweep& sweep, const Node& node, Sums& sums)
      : sweep_(sweep),
        b_(sweep.builder()),
        node_(node),
        op_(*node.as<Loop>()),
        body_(*node.regions.front()),
        sums_(sums),
        captured_(sweep.activity().capturedBy(node)) {
    const Activity& activity = sweep.activity();
    for (size_t index = 0; index < node.operands.size(); ++index) {
      const bool isActive = activity.has(body_.parameters[1 + index]);
      if (std::cmp_greater_equal(index, op_.carryCount)) {
        if (isActive) scanned_.push_back(index);
      } else if (isActive || activity.has(node.results[index])) {
        carries_.push_back(index);
      }
    }
    for (size_t index = op_.carryCount; index < node.results.size(); ++index) {
      if (sums.find(node.results[index])) stacks_.push_back(index);
    }
  }

  void run(const Values& trajectory) {
    trips_ = trajectory.empty() ? node_.results.back().dim(0) : trajectory.front().dim(0);
    const Values results =
        buildLoop(b_, inputsOf(trajectory), std::bind_front(&LoopReversal::reverseTrip, this));
    sums_.set(captured_, std::span(results).subspan(carries_.size()));
    auto result = results.begin();
    for (const size_t carry : carries_) sums_.add(node_.operands[carry], *result++);
    result += std::ssize(captured_);
    for (const size_t input : scanned_) sums_.add(node_.operands[input], *result++);
  }

 private:
  LoopInputs inputsOf(const Values& trajectory) const {
    LoopInputs inputs{.maxTrips = trips_};
    for (const size_t carry : carries_) inputs.carries.push_back(sums_.of(node_.results[carry]));
    for (const Value value : captured_) inputs.carries.push_back(sums_.of(value));

    const auto scanBackward = [&](Value rows, bool wasReversed) {
      inputs.scanned.push_back(rows);
      inputs.reversedInputs.push_back(!wasReversed);
    };
    for (const size_t stack : stacks_) {
      scanBackward(sums_.of(node_.results[stack]), op_.reversedStacks[stack - op_.carryCount]);
    }
    for (size_t input = 0; input < op_.reversedInputs.size(); ++input) {
      scanBackward(sweep_.rewriter().mapped(node_.operands[op_.carryCount + input]),
                   op_.reversedInputs[input]);
    }
    for (const Value rows : trajectory) scanBackward(rows, false);
    for (const size_t input : scanned_) {
      inputs.reversedStacks.push_back(!op_.reversedInputs[input - op_.carryCount]);
    }
    return inputs;
  }

  void replayTrip(Value trip, const Values& rows) {
    const auto scannedRows = rows.begin() + std::ssize(stacks_);
    const auto savedCarries = scannedRows + std::ssize(op_.reversedInputs);
    const auto kept = savedCarries + op_.carryCount - (op_.conditional ? 1 : 0);
    Values arguments = {subtract(b_, dimScalar(b_, trips_ - 1), trip)};
    if (op_.conditional) arguments.push_back(scalar(b_, 1, ElementType::Bool));
    arguments.insert(arguments.end(), savedCarries, kept);
    arguments.insert(arguments.end(), scannedRows, savedCarries);
    sweep_.replay(body_, arguments, {kept, rows.end()});
  }

  Values reverseTrip(Value trip, const Values& carried, const Values& rows) {
    replayTrip(trip, rows);
    Sums inner(b_, sweep_.activity());
    inner.set(captured_, std::span(carried).subspan(carries_.size()));
    for (size_t index = 0; index < carries_.size(); ++index) {
      inner.add(body_.results[carries_[index]], carried[index]);
    }
    for (size_t index = 0; index < stacks_.size(); ++index) {
      inner.add(body_.results[stacks_[index]], rows[index]);
    }
    sweep_.backward(body_, inner);

    Values results;
    for (const size_t carry : carries_) results.push_back(inner.of(body_.parameters[1 + carry]));
    for (const Value value : captured_) results.push_back(inner.of(value));
    for (const size_t input : scanned_) results.push_back(inner.of(body_.parameters[1 + input]));
    return results;
  }

  Sweep& sweep_;
  Builder& b_;
  const Node& node_;
  const Loop& op_;
  const Region& body_;
  Sums& sums_;
  Values captured_;
  Dim trips_;
  // What has a gradient, by position among the node's operands or results.
  std::vector<size_t> carries_;
  std::vector<size_t> scanned_;
  std::vector<size_t> stacks_;
};

}  // namespace

Values saveLoop(Sweep& sweep, const Node& node) {
  Rewriter& rewriter = sweep.rewriter();
  Builder& b = sweep.builder();
  const Region& body = *node.regions.front();
  Loop op = *node.as<Loop>();
  Dim trips = op.stackShapes.empty() ? op.maxTrips : op.stackShapes.front().front();
  if (op.conditional && op.stackShapes.empty()) trips = op.symbols.emplace_back(b.newSymbol());
  const Values trajectory = trajectoryOf(node);
  for (const Value value : trajectory) {
    Shape& shape = op.stackShapes.emplace_back(value.shape());
    shape.insert(shape.begin(), trips);
    op.reversedStacks.push_back(false);
  }

  Regions regions;
  regions.push_back(b.buildRegion(typesOf(body.parameters), [&](const Values& parameters) {
    Values results = rewriter.inlineRegion(body, parameters);
    for (const Value value : trajectory) results.push_back(rewriter.mapped(value));
    return results;
  }));
  const Values results = b.addNode(op, rewriter.mapped(node.operands), std::move(regions));
  rewriter.replace(node.results, results);
  return {results.begin() + std::ssize(node.results), results.end()};
}

void reverseLoop(Sweep& sweep, const Node& node, const Values& saved, Sums& sums) {
  LoopReversal(sweep, node, sums).run(saved);
}

}  // namespace rlx::compiler::gradients
