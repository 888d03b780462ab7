#include "compiler/passes/loops/append_in_place.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>

#include "compiler/ir/dims/formulas.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/attention.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/storage.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/loop_analysis.h"
#include "compiler/passes/loops/passes.h"

namespace rlx::compiler {
namespace {

constexpr double kMaxFixedReserveBytes = 1 << 28;

struct GrowingCarry {
  size_t index;
  const Node* concat;
  int axis;
  Dim length;  ///< The loop's symbol.
  Dim growth;
  Type storageType;
  Value initial;
  Value storage;  ///< In the new graph: before the loop at first, and then in its body.
};

bool mayReserve(const Loop& loop, const Type& storage) {
  if (!loop.conditional) return true;
  if (loop.maxTrips.range().upper > kMostReservedTrips) return false;
  // A bound that the caller gives with each run is likely to be reached.
  if (!loop.maxTrips.isConstant()) return true;
  double bytes = elementSize(storage.element);
  for (const Dim extent : storage.shape) {
    bytes *= static_cast<double>(std::max<int64_t>(extent.range().lower, 1));
  }
  return bytes <= kMaxFixedReserveBytes;
}

/// Its storage has no length yet.
std::optional<GrowingCarry> growingCarry(const Node& node, const LoopExit& exit, size_t index) {
  const Loop& loop = *node.as<Loop>();
  const Region& body = *node.regions.front();
  const Value parameter = body.parameters[1 + index];
  const Value next = body.results[index];
  const auto* concat = producedBy<Concat>(next);
  if (concat == nullptr || next.region() != &body || next.producer()->operand(0) != parameter) {
    return {};
  }
  const int axis = concat->axis;
  const Dim length = parameter.dim(axis);
  const Dim growth = next.dim(axis) - length;
  if (!loop.dependsOnRun({length}) || !exit.knows(growth)) return {};
  // The capacity is computed even for a loop that makes no trip, and so must not fail.
  if (mayDivideByZero(growth)) return {};
  // Without a trip there is no room for a part, and writing one would be a type error.
  if (loop.maxTrips == 0) return {};
  Type type = parameter.type();
  type.shape[axis] = 0;
  if (loop.dependsOnRun(type.shape)) return {};
  return GrowingCarry{index, next.producer(), axis, length, growth, type, node.operand(index)};
}

/// Gives the storage its length, if that much may be reserved.
bool findCapacity(const Loop& loop, GrowingCarry& carry) {
  if (loop.maxTrips.isConstant() && loop.maxTrips.constant() > kMostReservedTrips) return false;
  // A negative size is for the body to report, if it runs.
  carry.storageType.shape[carry.axis] =
      carry.initial.dim(carry.axis) + loop.maxTrips * maxOf(carry.growth, 0);
  return mayReserve(loop, carry.storageType);
}

/// Whether the room for all trips could be far too much for a loop that ends early. A device also
/// computes on all of that room in each trip.
bool mayWasteRoom(const Loop& loop, const GrowingCarry& carry) {
  constexpr int64_t kFewTrips = 128;
  constexpr int64_t kManyTrips = 4096;
  const int64_t trips = loop.maxTrips.range().upper;
  if (trips <= kFewTrips) return false;
  Shape part = carry.storageType.shape;
  part[carry.axis] = carry.growth;
  double bytes = static_cast<double>(trips) * elementSize(carry.storageType.element);
  for (const Dim extent : part) bytes *= static_cast<double>(extent.range().upper);
  return trips > kManyTrips || bytes > kMaxFixedReserveBytes;
}

/// Under a device's lower precision, attention rounds its keys and values. A cache that nothing
/// else reads is then kept rounded, or else all of it would be rounded again on every trip.
ElementType storedElement(const Node& loop, const GrowingCarry& carry, const Uses& uses,
                          const Target& target) {
  const Precision precision = target.precision;
  const Value past = carry.concat->operand(0);
  const Value present = carry.concat->result();
  const Value last = loop.results[carry.index];
  const auto attends = [](const Node* user) { return user->as<Attention>() != nullptr; };
  const bool isRounded = target.isCuda() && past.element() == ElementType::Float32 &&
                         (precision == Precision::Float16 || precision == Precision::Bfloat16) &&
                         uses.soleUser(past) == carry.concat && uses.users(last).empty() &&
                         !uses.isRegionResult(last) &&
                         std::ranges::count(loop.regions.front()->results, present) == 1 &&
                         std::ranges::all_of(uses.users(present), attends);
  if (!isRounded) return past.element();
  return precision == Precision::Float16 ? ElementType::Float16 : ElementType::Bfloat16;
}

/// The node after which the storage can be made. Making it at once frees the initial value early.
const Node* earliestPlace(const Node& loop, const GrowingCarry& carry) {
  const Dim elements = product(carry.storageType.shape);
  const Node* place = &loop;
  for (const auto& node : loop.parent->nodes) {
    if (node.get() == &loop) break;
    const Shape defined = node->op.definedSymbols();
    if (node.get() == carry.initial.producer() ||
        std::ranges::find_first_of(defined, symbolsOf(elements)) != defined.end()) {
      place = node.get();
    }
  }
  return elements == 0 ? &loop : place;
}

class Appender {
 public:
  Appender(const Graph& graph, const Target& target) {
    const Uses uses(graph);
    forEachNode(graph.body(), [&](const Node& node) {
      const auto* loop = node.as<Loop>();
      if (loop == nullptr) return;
      const LoopExit exit(node);
      for (int index = 0; index < loop->carryCount; ++index) {
        std::optional<GrowingCarry> found = growingCarry(node, exit, index);
        if (!found || !findCapacity(*loop, *found)) continue;
        GrowingCarry& carry = byLoop_[&node].emplace_back(*found);
        carry.storageType.element = storedElement(node, carry, uses, target);
        byConcat_[carry.concat] = &carry;
        byPlace_.emplace(earliestPlace(node, carry), &carry);
      }
    });
  }

  bool hasWork() const { return !byLoop_.empty(); }

  bool rewrite(Rewriter& rewriter, const Node& node) {
    if (const auto loop = byLoop_.find(&node); loop != byLoop_.end()) {
      rewriteLoop(rewriter, node, loop->second);
    } else if (const auto carry = byConcat_.find(&node); carry != byConcat_.end()) {
      append(rewriter, *carry->second);
    } else {
      rewriter.copy(node);
    }
    const auto [first, last] = byPlace_.equal_range(&node);
    for (auto next = first; next != last; ++next) reserve(rewriter, *next->second);
    return true;
  }

 private:
  using Carries = std::deque<GrowingCarry>;

  static void reserve(Rewriter& rewriter, GrowingCarry& carry) {
    if (carry.storage) return;
    Builder& b = rewriter.builder();
    carry.storage = updateSlice(b, b.add(Unfilled{carry.storageType}, {}),
                                cast(b, rewriter.mapped(carry.initial), carry.storageType.element),
                                Shape(carry.initial.rank(), 0));
  }

  static Value filledPart(Builder& b, const GrowingCarry& carry, Value storage, Dim length) {
    return cast(b, sliceAxis(b, storage, carry.axis, 0, length), carry.initial.element());
  }

  static void append(Rewriter& rewriter, GrowingCarry& carry) {
    Builder& b = rewriter.builder();
    const Values& parts = carry.concat->operands;
    Shape starts(carry.initial.rank(), 0);
    Dim& end = starts[carry.axis] = carry.length;
    for (const Value part : std::span(parts).subspan(1)) {
      const Value update = cast(b, rewriter.mapped(part), carry.storageType.element);
      carry.storage = updateSlice(b, carry.storage, update, starts);
      end = end + part.dim(carry.axis);
    }
    rewriter.replace(carry.concat->result(), filledPart(b, carry, carry.storage, end));
    // A later use of the old storage would keep it from being updated in place.
    rewriter.replace(parts.front(), filledPart(b, carry, carry.storage, carry.length));
  }

  static void rewriteLoop(Rewriter& rewriter, const Node& node, Carries& carries) {
    Builder& b = rewriter.builder();
    const Region& body = *node.regions.front();
    Loop loop = *node.as<Loop>();
    const int oldCount = loop.carryCount;
    Values operands = rewriter.mapped(node.operands);
    Types parameters = typesOf(body.parameters);
    std::vector<const GrowingCarry*> marked;  // One for each length.
    for (GrowingCarry& carry : carries) {
      reserve(rewriter, carry);
      operands[carry.index] = carry.storage;
      parameters[1 + carry.index] = carry.storageType;
      if (std::ranges::count(marked, carry.length, &GrowingCarry::length) > 0) continue;
      marked.push_back(&carry);
      operands.insert(operands.begin() + loop.carryCount++,
                      lengthMarker(b, carry.initial.dim(carry.axis)));
      parameters.insert(parameters.begin() + loop.carryCount,
                        {ElementType::Uint8, {carry.length, 0}});
    }
    // From the new loop's values to the old one's; the carries start at `first`.
    const auto asBefore = [&](Values values, int first) {
      values.erase(values.begin() + first + oldCount, values.begin() + first + loop.carryCount);
      for (const GrowingCarry& carry : carries) {
        Value& value = values[first + carry.index];
        value = filledPart(b, carry, value, carry.length);
      }
      return values;
    };
    Regions regions;
    regions.push_back(b.buildRegion(parameters, [&](const Values& values) {
      for (GrowingCarry& carry : carries) carry.storage = values[1 + carry.index];
      Values results = rewriter.inlineRegion(body, asBefore(values, 1));
      for (const GrowingCarry& carry : carries) results[carry.index] = carry.storage;
      auto position = results.begin() + oldCount;
      for (const GrowingCarry* carry : marked) {
        position = results.insert(position, lengthMarker(b, carry->length + carry->growth)) + 1;
      }
      return results;
    }));
    rewriter.replace(node.results, asBefore(b.addNode(loop, operands, std::move(regions)), 0));
  }

  std::map<const Node*, Carries> byLoop_;
  std::map<const Node*, GrowingCarry*> byConcat_;
  std::multimap<const Node*, GrowingCarry*> byPlace_;
};

}  // namespace

bool lacksModestBound(const Node& node) {
  const Loop& loop = *node.as<Loop>();
  const LoopExit exit(node);
  for (int index = 0; index < loop.carryCount; ++index) {
    std::optional<GrowingCarry> carry = growingCarry(node, exit, index);
    if (carry && (!findCapacity(loop, *carry) || mayWasteRoom(loop, *carry))) return true;
  }
  return false;
}

Value lengthMarker(Builder& b, Dim length) {
  return broadcastTo(b, constant(b, Tensor::allocate(ElementType::Uint8, {1, 0})), {length, 0});
}

bool isLengthMarker(const Type& type) {
  return type.element == ElementType::Uint8 && type.rank() == 2 && type.shape[1] == 0;
}

Graph appendInPlace(Graph graph, const Target& target) {
  Appender appender(graph, target);
  if (!appender.hasWork()) return graph;
  return Rewriter::rewrite(graph, std::bind_front(&Appender::rewrite, &appender));
}

}  // namespace rlx::compiler
