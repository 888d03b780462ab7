#include "compiler/stablehlo/repeated_calls.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/error.h"
#include "compiler/ir/ops/control.h"

namespace rlx::compiler::stablehlo {
namespace {

/// Inlining is what lets constants fold and kernels fuse, so only a function past both is kept.
constexpr double kLeastInlinedSize = 2048;
constexpr double kLeastGrowth = 8;
/// Each branch returns each carry.
constexpr size_t kMaxBranchResults = size_t{1} << 20;

void noteUses(const Operation& operation, size_t position,
              std::unordered_map<Slot, size_t>& lastUses) {
  for (const Slot slot : operation.operands) lastUses[slot] = position;
  for (const Block& region : operation.regions) {
    for (const Operation& inner : region.operations) noteUses(inner, position, lastUses);
    for (const Slot slot : region.results) lastUses[slot] = position;
  }
}

class CallLoop {
 public:
  CallLoop(Importer& importer, Frame& frame, const Block& block,
           const std::vector<size_t>& positions)
      : importer_(importer), b_(importer.builder()), frame_(frame), block_(block), at_(positions) {
    findKeptSlots();
    for (size_t index = 0; index < callOf(0).operands.size(); ++index) {
      const auto differs = [&](size_t position) {
        return block.operations[position].operands[index] != callOf(0).operands[index];
      };
      if (std::ranges::any_of(at_, differs)) varying_.push_back(index);
    }
  }

  void import() {
    if (at_.size() * kept_.size() > kMaxBranchResults) {
      fail("too many values live across its {} calls of a very large function", at_.size());
    }
    const Arrays first = frame_.read(callOf(0).operands);
    Arrays start = placeholders(callOf(0).results);
    const auto resultCount = std::ssize(start);
    for (const Array& array : placeholders(kept_)) start.push_back(array);
    const auto trip = [&](Value number, const Values& parts, const Values& /*rows*/) {
      return partsOf(importer_.inRegion([&] {
        const Arrays carries = fromParts(parts, start);
        const Arrays chosen =
            chooseStretch(number, {carries.begin(), carries.begin() + resultCount},
                          {carries.begin() + resultCount, carries.end()});
        Arrays arguments = first;
        auto next = chosen.begin();
        for (const size_t index : varying_) arguments[index] = *next++;
        Arrays results = importer_.call(*importer_.calls().calleeOf(callOf(0)), arguments);
        results.insert(results.end(), next, chosen.end());
        return results;
      }));
    };
    const Arrays last = fromParts(
        buildLoop(b_, {.maxTrips = std::ssize(at_), .carries = partsOf(start)}, trip), start);
    const auto middle = last.begin() + resultCount;
    importer_.bind(frame_, callOf(at_.size() - 1).results, {last.begin(), middle}, "result");
    importer_.bind(frame_, kept_, {middle, last.end()}, "result");
  }

 private:
  const Operation& callOf(size_t trip) const { return block_.operations[at_[trip]]; }

  /// Those that one trip defines, and that a later one or the rest of the block reads.
  void findKeptSlots() {
    std::unordered_map<Slot, size_t> lastUses;
    for (size_t position = at_.front(); position < block_.operations.size(); ++position) {
      noteUses(block_.operations[position], position, lastUses);
    }
    for (const Slot slot : block_.results) lastUses[slot] = block_.operations.size();
    for (size_t trip = 1; trip < at_.size(); ++trip) {
      for (size_t position = at_[trip - 1]; position < at_[trip]; ++position) {
        for (const Slot slot : block_.operations[position].results) {
          if (lastUses[slot] > at_[trip]) kept_.push_back(slot);
        }
      }
    }
  }

  /// What carries hold before they are first set. A dynamic shape is guessed from an argument of
  /// the same type; where that is wrong, the loop lets the shape change.
  Arrays placeholders(const Slots& slots) const {
    const std::vector<TensorType>& types = frame_.function.types;
    Arrays arrays;
    for (const Slot slot : slots) {
      Shape shape = shapeOf(types[slot].shape);
      std::ranges::replace(shape, Dim(TensorType::kDynamic), Dim(0));
      for (const Slot argument : callOf(0).operands) {
        if (types[argument].shape == types[slot].shape) shape = frame_.values[argument].shape();
      }
      arrays.push_back(zeros(b_, types[slot], shape));
    }
    return arrays;
  }

  /// Runs what lies before that trip's call. Gives its varying arguments, and then the kept slots.
  Arrays chooseStretch(Value number, const Arrays& previous, const Arrays& kept) {
    Regions branches;
    Arrays results;
    for (size_t trip = 0; trip < at_.size(); ++trip) {
      branches.push_back(b_.buildRegion({}, [&](const Values& /*none*/) {
        results = importer_.inRegion([&] { return importStretch(trip, previous, kept); });
        return partsOf(results);
      }));
    }
    return fromParts(buildCase(b_, number, std::move(branches)), results);
  }

  Arrays importStretch(size_t trip, const Arrays& previous, const Arrays& kept) {
    importer_.bind(frame_, kept_, kept, "result");
    if (trip > 0) {
      importer_.bind(frame_, callOf(trip - 1).results, previous, "result");
      for (size_t position = at_[trip - 1] + 1; position < at_[trip]; ++position) {
        importer_.importOperation(frame_, block_.operations[position]);
      }
    }
    Slots slots;
    for (const size_t index : varying_) slots.push_back(callOf(trip).operands[index]);
    slots.insert(slots.end(), kept_.begin(), kept_.end());
    return frame_.read(slots);
  }

  Importer& importer_;
  Builder& b_;
  Frame& frame_;
  const Block& block_;
  const std::vector<size_t>& at_;
  Slots kept_;
  std::vector<size_t> varying_;  ///< The arguments that are not the same slot in every call.
};

}  // namespace

std::vector<size_t> findRepeatedCalls(const CallGraph& calls, const Block& block) {
  double size =
      std::max(kLeastInlinedSize, kLeastGrowth * static_cast<double>(calls.writtenSize()));
  if (calls.inlinedSize(calls.entry()) <= size) return {};
  std::unordered_map<const FunctionSpec*, std::vector<size_t>> positions;
  const FunctionSpec* largest = nullptr;
  for (size_t position = 0; position < block.operations.size(); ++position) {
    const Operation& operation = block.operations[position];
    const FunctionSpec* callee = calls.calleeOf(operation);
    if (callee == nullptr || operation.operands.size() != callee->body.parameters.size()) continue;
    std::vector<size_t>& earlier = positions[callee];
    earlier.push_back(position);
    // Calls with the same arguments share their results anyway.
    if (operation.operands != block.operations[earlier.front()].operands &&
        calls.inlinedSize(*callee) > size) {
      largest = callee;
      size = calls.inlinedSize(*callee);
    }
  }
  return largest != nullptr ? positions[largest] : std::vector<size_t>();
}

void importAsLoop(Importer& importer, Frame& frame, const Block& block,
                  const std::vector<size_t>& positions) {
  const Operation& first = block.operations[positions.front()];
  Builder& b = importer.builder();
  const std::shared_ptr<const Origin> outer = b.origin();
  b.setOrigin(std::make_shared<Origin>(first.position.text(), first.name));
  try {
    CallLoop(importer, frame, block, positions).import();
  } catch (const CompileError& error) {
    if (error.located()) throw;
    throw CompileError(text("{}: {}: {}", first.position.text(), first.name, error.what()), true);
  }
  b.setOrigin(outer);
}

}  // namespace rlx::compiler::stablehlo
