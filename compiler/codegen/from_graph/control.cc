// Loops, branches and groups.
#include "compiler/ir/ops/control.h"

#include <algorithm>

#include "compiler/codegen/coverage.h"
#include "compiler/codegen/from_graph/translator.h"
#include "compiler/ir/group.h"

namespace rlx::compiler::codegen {
namespace {

/// A loop that surely does no more leaves it to the one around it to count its work.
constexpr int64_t kBriefWork = 65536;

/// Of all its trips, if it is brief.
std::optional<int64_t> briefWork(const Node& loop, Dim tripWork) {
  const int64_t trips = loop.as<Loop>()->maxTrips.range().upper;
  const int64_t each = std::max<int64_t>(tripWork.range().upper, 1);
  return trips <= kBriefWork / each ? std::optional(trips * each) : std::nullopt;
}

/// Of one pass through a region, without the loops in it that count their own.
Dim uncountedWork(const Region& region) {
  Dim work = 1;
  for (const auto& node : region.nodes) {
    work = work + workOf(*node);
    for (const auto& nested : node->regions) {
      const Dim inner = uncountedWork(*nested);
      work = work + (node->as<Loop>() != nullptr ? briefWork(*node, inner).value_or(1) : inner);
    }
  }
  return work;
}

class LoopTranslator {
 public:
  LoopTranslator(Translator& translator, const Node& node, const Loop& op)
      : translator_(translator),
        writer_(translator.writer()),
        node_(node),
        op_(op),
        body_(*node.regions.front()) {}

  void run() {
    for (int index = 0; index < op_.carryCount; ++index) placeCarry(index);
    for (size_t index = 0; index < op_.reversedInputs.size(); ++index) {
      const Array whole = translator_.arrayOf(node_.operand(op_.carryCount + index));
      scanned_.push_back(op_.reversedInputs[index] ? reversed(writer_, whole, 0) : whole);
    }
    for (size_t index = 0; index < op_.stackShapes.size(); ++index) {
      const Array whole = translator_.fresh(node_.results[op_.carryCount + index]);
      stacks_.push_back(op_.reversedStacks[index] ? reversed(writer_, whole, 0) : whole);
    }
    writer_.forRange(0, writer_.size(op_.maxTrips), 1, [&](Ref trip) {
      translator_.translateRegion(body_, [&] { startTrip(trip); }, [&] { finishTrip(trip); });
      const Dim work = uncountedWork(body_);
      if (!briefWork(node_, work)) writer_.countWork(writer_.size(work));
    });
    for (Carry& carry : carries_) {
      if (!carry.hasSpare) continue;
      const Array last = at(carry, carry.address->get());
      writer_.when(~equals(last.storage->address, carry.home.storage->address),
                   [&] { translator_.copy(carry.domain, carry.home, last); });
    }
  }

 private:
  /// A small one has one place, which becomes registers. A large one is updated in place where it
  /// can be, and otherwise takes turns with a spare.
  struct Carry {
    Domain domain;
    Array home;
    std::optional<Variable> address;
    bool hasSpare = false;
    Array current;  ///< These two are of the trip being translated.
    std::optional<Array> spare;
  };

  Array at(const Carry& carry, Ref address) {
    return translator_.denseAt(address, carry.home.element, carry.domain);
  }

  void placeCarry(int index) {
    constexpr int64_t kSmallBytes = 512;
    const Value result = node_.results[index];
    const Domain domain = translator_.domainOf(result);
    const bool isSmall =
        domain.itemAxis < 0 &&
        (result.count() * elementSize(result.element())).range().upper <= kSmallBytes;
    const std::optional<Array> output = translator_.outputOf(result);
    std::optional<Array> home;
    if (!isSmall && domain.itemAxis < 0)
      home = output ? output : translator_.takeOver(node_.operand(index));
    const Array initial = output && translator_.carriesAreInPlace()
                              ? *output
                              : translator_.arrayOf(node_.operand(index));
    if (!home) translator_.own(home.emplace(translator_.temporary(result.element(), domain)));
    translator_.copy(domain, *home, initial);
    translator_.define(result, *home);
    carries_.push_back({domain, *home});
    if (!isSmall) carries_.back().address.emplace(home->storage->address);
  }

  Array spareOf(Carry& carry) {
    if (!carry.spare) {
      const Ref home = carry.home.storage->address;
      const Ref other = translator_.temporary(carry.home.element, carry.domain).storage->address;
      carry.spare = at(carry, choose(equals(carry.current.storage->address, home), other, home));
      carry.hasSpare = true;
    }
    return *carry.spare;
  }

  void startTrip(Ref trip) {
    auto parameter = body_.parameters.begin();
    translator_.define(*parameter++, repeatedArray(trip, {}));
    for (size_t index = 0; index < carries_.size(); ++index) {
      Carry& carry = carries_[index];
      carry.current = carry.address ? at(carry, carry.address->get()) : carry.home;
      translator_.define(*parameter++, carry.current);
      translator_.own(carry.current);
      if (carry.address)
        translator_.wish(body_.results[index], body_, [this, &carry] { return spareOf(carry); });
    }
    if (op_.conditional)
      writer_.add(Operation::BreakIf, {}, {~translator_.scalarOf(body_.parameters[1])});
    for (const Array& whole : scanned_)
      translator_.define(*parameter++, rowOf(writer_, whole, trip));
    for (size_t index = 0; index < stacks_.size(); ++index) {
      constexpr int64_t kFitsInRegisters = 64;
      const Value row = body_.results[carries_.size() + index];
      if (row.count().range().upper <= kFitsInRegisters) continue;
      translator_.wish(row, body_,
                       [target = rowOf(writer_, stacks_[index], trip)] { return target; });
    }
  }

  /// Whether writing the carry's next value over it spoils nothing that is still to be read.
  bool canOverwrite(size_t index, const std::vector<Array>& next) const {
    const Track& own = carries_[index].current.tracks.front();
    for (size_t other = 0; other < next.size(); ++other) {
      if (other != index && carries_[other].address && next[other].reads(own.buffer)) return false;
    }
    const auto isHarmless = [&](const Track& track) {
      Array read = carries_[index].current;
      read.tracks = {track};
      return track.buffer != own.buffer ||
             (track.use == Track::Use::Direct && read.isSame(carries_[index].current));
    };
    return std::ranges::all_of(next[index].tracks, isHarmless);
  }

  void finishTrip(Ref trip) {
    for (size_t index = 0; index < stacks_.size(); ++index) {
      const Value row = body_.results[carries_.size() + index];
      const int stackAxis = translator_.items().of(node_.results[carries_.size() + index]);
      const Array target = rowOf(writer_, stacks_[index], trip);
      translator_.copy({row.shape(), std::max(stackAxis - 1, -1)}, target,
                       translator_.arrayOf(row));
    }
    std::vector<Array> next;
    next.reserve(carries_.size());
    for (size_t index = 0; index < carries_.size(); ++index)
      next.push_back(translator_.arrayOf(body_.results[index]));
    // First all is read that needs the old values, and then they are overwritten.
    std::vector<size_t> overwritten;
    for (size_t index = 0; index < carries_.size(); ++index) {
      Carry& carry = carries_[index];
      if (next[index].isSame(carry.current)) continue;
      if (!carry.address) {
        if (!next[index].tracks.empty())
          next[index] = translator_.evaluated(next[index], carry.domain);
        overwritten.push_back(index);
      } else if (!carry.spare && canOverwrite(index, next)) {
        overwritten.insert(overwritten.begin(), index);
      } else {
        const Array spare = spareOf(carry);
        translator_.copy(carry.domain, spare, next[index]);
        carry.address->set(spare.storage->address);
      }
    }
    for (const size_t index : overwritten)
      translator_.copy(carries_[index].domain, carries_[index].current, next[index]);
  }

  Translator& translator_;
  KernelWriter& writer_;
  const Node& node_;
  const Loop& op_;
  const Region& body_;
  std::vector<Carry> carries_;
  std::vector<Array> scanned_;
  std::vector<Array> stacks_;
};

/// Where a node's regions leave one of its results.
struct Target {
  Array memory;
  Value heldBefore;  ///< The outer value that lies there when a region starts, if any.
};

void translateInto(Translator& translator, const Region& region,
                   const std::vector<Target>& targets) {
  const auto start = [&] {
    for (size_t index = 0; index < targets.size(); ++index) {
      const Target& target = targets[index];
      if (target.heldBefore) {
        translator.adopt(target.heldBefore, target.memory);
      } else {
        translator.wish(region.results[index], region, [&target] { return target.memory; });
      }
    }
  };
  const auto finish = [&] {
    std::vector<Array> results;
    for (const Value result : region.results) {
      Array array = translator.arrayOf(result);
      const auto spoils = [&](const Target& target) {
        return target.heldBefore && array.reads(target.memory.storage->address);
      };
      if (!array.isSame(targets[results.size()].memory) && std::ranges::any_of(targets, spoils)) {
        array = translator.evaluated(array, translator.domainOf(result));
      }
      results.push_back(array);
    }
    for (size_t index = 0; index < targets.size(); ++index) {
      translator.copy(translator.domainOf(region.results[index]), targets[index].memory,
                      results[index]);
    }
  };
  translator.translateRegion(region, start, finish);
}

/// The outer value that some branch returns as it is, or with parts of it updated.
Value baseOfResult(const Node& node, Value result) {
  for (const auto& branch : node.regions) {
    if (!branch->failure.empty()) continue;
    Value base = branch->results[result.position()];
    while (base.region() == branch.get() && isUpdate(*base.producer()))
      base = base.producer()->operand(0);
    if (base.region() == node.parent && base.type() == result.type() && base != node.operand(0))
      return base;
  }
  return {};
}

std::vector<Target> targetsOf(Translator& translator, const Node& node) {
  std::vector<Target> targets;
  for (const Value result : node.results) {
    const Value base = node.as<Case>() != nullptr ? baseOfResult(node, result) : Value();
    std::optional<Array> memory;
    if (base && std::ranges::count(targets, base, &Target::heldBefore) == 0)
      memory = translator.takeOver(base, true);
    if (memory) translator.define(result, *memory);
    targets.push_back(memory ? Target{*memory, base} : Target{translator.fresh(result)});
  }
  return targets;
}

void translateCase(Translator& translator, const Node& node) {
  KernelWriter& writer = translator.writer();
  const Ref chosen = convert(translator.scalarOf(node.operand(0)), ElementType::Int64);
  const std::vector<Target> targets = targetsOf(translator, node);
  const std::function<void(size_t, size_t)> among = [&](size_t first, size_t end) {
    if (const size_t middle = (first + end) / 2; middle > first) {
      return writer.when(
          chosen < middle, [&] { among(first, middle); }, [&] { among(middle, end); });
    }
    const Region& branch = *node.regions[first];
    if (branch.failure.empty()) return translateInto(translator, branch, targets);
    writer.setOrigin(*node.origin);
    writer.faultIf(writer.constant(ElementType::Bool, 1), branch.failure);
  };
  among(0, node.regions.size());
}

}  // namespace

bool translateControl(Translator& translator, const Node& node) {
  if (const auto* loop = node.as<Loop>()) {
    LoopTranslator(translator, node, *loop).run();
  } else if (node.as<Case>() != nullptr) {
    translateCase(translator, node);
  } else if (node.as<Group>() != nullptr) {
    translateInto(translator, *node.regions.front(), targetsOf(translator, node));
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler::codegen
