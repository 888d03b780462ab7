// Lowers Loop to a nested schedule over windows; schemas/thunks/control.fbs explains those.
#include "compiler/lower/thunks/loop.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/lower/native.h"
#include "compiler/lower/thunks/loop_shapes.h"

#include <algorithm>
#include <utility>

namespace rlx::compiler {
namespace {

class LoopLowering {
 public:
  LoopLowering(const Node& node, const Loop& op, Lowering& lowering)
      : node_(node), op_(op), body_(*node.regions.front()), lowering_(lowering) {}

  void run() {
    placeScannedInputs();
    placeStacks();
    placeCarries();
    defineInitialExtents();
    const std::vector<std::pair<Value, View>> tables = makeTablesDense();
    lowering_.native().addToLoop(node_, true);
    const uint32_t body = lowering_.nest([&] { lowerBody(); });
    emitLoop(body);
    for (const auto& [table, view] : tables) lowering_.define(table, view);
  }

 private:
  struct Carry {
    fb::Handover handover = fb::Handover::Alternate;
    View storage;
    BufferId current = 0;
    BufferId next = 0;
  };
  struct Rows {
    View whole;  ///< In the order of the trips.
    BufferId window = 0;
  };
  struct Stack {
    Rows rows;
    bool isAppended;  ///< To a growable buffer, because its size isn't known beforehand.
  };

  Value stackRow(size_t stack) const { return body_.results[op_.carryCount + stack]; }

  void placeScannedInputs() {
    for (size_t index = 0; index < op_.reversedInputs.size(); ++index) {
      const View whole = lowering_.input(node_.operand(op_.carryCount + index));
      inputs_.push_back({op_.reversedInputs[index] ? whole.reversed(0) : whole});
    }
  }

  void placeStacks() {
    for (size_t index = 0; index < op_.stackShapes.size(); ++index) {
      const Value result = node_.results[op_.carryCount + index];
      const bool isAppended = op_.dependsOnRun(result.shape());
      View whole = isAppended
                       ? denseView(lowering_.newBuffer(fb::BufferKind::Growable), result.type())
                       : lowering_.output(result, Layout::Dense);
      if (op_.reversedStacks[index]) whole = whole.reversed(0);
      if (isAppended) lowering_.define(result, whole);
      stacks_.push_back({{whole}, isAppended});
    }
  }

  void placeCarries() {
    for (int index = 0; index < op_.carryCount; ++index) {
      const Value result = node_.results[index];
      Carry& carry = carries_.emplace_back();
      if (!op_.dependsOnRun(result.shape())) {
        carry.storage = lowering_.outputFrom(result, index);
        continue;
      }
      carry.handover = fb::Handover::Swap;
      // It has a place already if it extends a carry of an outer loop.
      const std::optional<View>& placed = lowering_.placeOf(result);
      carry.current = placed ? placed->buffer : lowering_.newBuffer(fb::BufferKind::Growable);
      const std::optional<Values> extensions = extensionsOf(node_, index);
      carry.next = extensions ? carry.current : lowering_.newBuffer(fb::BufferKind::Growable);
      for (const Value longer : extensions.value_or(Values())) {
        lowering_.define(longer, denseView(carry.current, longer.type()));
      }
      const Value initial = node_.operand(index);
      lowering_.copy(lowering_.input(initial), denseView(carry.current, initial.type()));
      lowering_.define(result, denseView(carry.current, result.type()));
    }
  }

  void defineInitialExtents() {
    Types initial = typesOf(std::span(node_.operands).first(op_.carryCount));
    for (Shape& shape : emptyStackShapes(node_)) initial.push_back({.shape = std::move(shape)});
    defineExtents(lowering_, op_.symbols, typesOf(node_.results), initial);
    lowering_.noteDefined(op_.symbols);
  }

  /// A gather needs its table dense, and would copy all of an outer one on each trip to read a few
  /// rows. Gives the tables that have moved, and where they lie outside the loop.
  std::vector<std::pair<Value, View>> makeTablesDense() {
    std::vector<std::pair<Value, View>> moved;
    forEachNode(body_, [&](const Node& inner) {
      if (inner.as<Gather>() == nullptr && inner.as<GatherTuples>() == nullptr) return;
      const Value table = inner.operand(0);
      const std::optional<View> place = lowering_.placeOf(table);
      if (isInside(table.region(), &body_) || !place || satisfies(*place, Layout::Dense)) return;
      const View dense = lowering_.input(table, Layout::Dense);
      moved.emplace_back(table, *lowering_.placeOf(table));
      lowering_.define(table, dense);
    });
    return moved;
  }

  BufferId newWindow(Dim bytes = 0) { return lowering_.newBuffer(fb::BufferKind::Window, bytes); }

  void defineParameters() {
    trip_ = denseView(newWindow(), body_.parameters.front().type());
    lowering_.define(body_.parameters.front(), trip_);
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const Value parameter = body_.parameters[1 + op_.carryCount + index];
      Rows& rows = inputs_[index];
      rows.window = newWindow();
      const Shape strides(rows.whole.strides.begin() + 1, rows.whole.strides.end());
      lowering_.define(parameter,
                       {rows.window, parameter.element(), parameter.shape(), strides, 0});
    }
    for (Stack& stack : stacks_) {
      if (!stack.isAppended) stack.rows.window = newWindow();
    }
    for (int index = 0; index < op_.carryCount; ++index) {
      const Value parameter = body_.parameters[1 + index];
      if (carries_[index].handover != fb::Handover::Swap) openWindows(index);
      lowering_.define(parameter, denseView(carries_[index].current, parameter.type()));
    }
  }

  void openWindows(int index) {
    Carry& carry = carries_[index];
    carry.current = newWindow(bytesOf(carry.storage.type()));
    for (size_t stack = 0; stack < stacks_.size(); ++stack) {
      if (stacks_[stack].isAppended || stackRow(stack) != body_.results[index]) continue;
      carry.handover = fb::Handover::Trailing;
      carry.next = stacks_[stack].rows.window;
      return;
    }
    carry.next = newWindow();
    lowering_.allowOverwriting(carry.current);
  }

  std::vector<std::optional<Destination>> destinations() const {
    std::vector<std::optional<Destination>> all;
    for (const Carry& carry : carries_) {
      Destination destination{carry.next};
      if (carry.handover == fb::Handover::Alternate) destination.oldValue = carry.current;
      all.emplace_back(destination);
    }
    for (const Stack& stack : stacks_) {
      all.push_back(stack.isAppended ? std::nullopt
                                     : std::optional(Destination{stack.rows.window}));
    }
    return all;
  }

  void lowerBody() {
    defineParameters();
    lowering_.lowerRegion(body_, destinations());
    lowering_.setOrigin(*node_.origin);
    for (size_t stack = 0; stack < stacks_.size(); ++stack) storeRow(stack);
    for (int index = 0; index < op_.carryCount; ++index)
      handOver(carries_[index], body_.results[index]);
    // This comes last: whatever is bound after it would see the next trip's shapes.
    defineExtents(lowering_, op_.symbols, typesOf(std::span(node_.results).first(op_.carryCount)),
                  typesOf(body_.results));
  }

  void storeRow(size_t index) {
    const Value row = stackRow(index);
    const Stack& stack = stacks_[index];
    if (!stack.isAppended) {
      lowering_.copy(lowering_.input(row), denseView(stack.rows.window, row.type()));
      return;
    }
    Shape symbols;
    Shape extents;
    for (int axis = 0; axis < row.rank(); ++axis) {
      const Dim declared = op_.stackShapes[index][1 + axis];
      if (!op_.dependsOnRun({declared})) continue;
      symbols.push_back(declared);
      extents.push_back(row.dim(axis));
    }
    const OperandOffset source = lowering_.read(lowering_.input(row, Layout::Dense));
    const OperandOffset trip = lowering_.read(trip_);
    const IndicesOffset values = lowering_.expressions(extents);
    lowering_.noteWritten(stack.rows.whole.buffer);
    lowering_.emit(fb::CreateAppend(lowering_.flatBuffer(), source, trip, stack.rows.whole.buffer,
                                    lowering_.symbols(symbols), values));
  }

  void handOver(Carry& carry, Value result) {
    if (carry.handover == fb::Handover::Trailing) return;
    const View view = lowering_.input(result);
    if (carry.handover == fb::Handover::Alternate &&
        showSameElements(view, denseView(carry.current, result.type()))) {
      carry.handover = fb::Handover::InPlace;
      carry.next = carry.current;
      return;
    }
    lowering_.copy(view, denseView(carry.next, result.type()));
  }

  void emitLoop(uint32_t body) {
    flatbuffers::FlatBufferBuilder& flatBuffer = lowering_.flatBuffer();
    std::vector<flatbuffers::Offset<fb::Carry>> carries;
    for (const Carry& carry : carries_) {
      OperandOffset storage;
      OperandOffset spare;
      if (carry.handover != fb::Handover::Swap) storage = lowering_.update(carry.storage);
      if (carry.handover == fb::Handover::Alternate) {
        spare = lowering_.write(lowering_.temporary(carry.storage.type()));
      }
      carries.push_back(
          fb::CreateCarry(flatBuffer, carry.handover, storage, spare, carry.current, carry.next));
    }
    std::vector<flatbuffers::Offset<fb::Rows>> inputs;
    inputs.reserve(inputs_.size());
    for (const Rows& rows : inputs_) {
      inputs.push_back(fb::CreateRows(flatBuffer, lowering_.read(rows.whole), rows.window));
    }
    std::vector<flatbuffers::Offset<fb::Rows>> stacks;
    for (const auto& [rows, isAppended] : stacks_) {
      if (isAppended) continue;
      stacks.push_back(fb::CreateRows(flatBuffer, lowering_.write(rows.whole), rows.window));
    }
    const bool countsTrips = op_.conditional && !op_.stackShapes.empty();
    const int32_t tripsSymbol =
        countsTrips ? static_cast<int32_t>(lowering_.symbol(op_.stackShapes.front().front())) : -1;
    lowering_.emit(fb::CreateLoopDirect(flatBuffer, body, lowering_.expression(op_.maxTrips),
                                        op_.conditional, trip_.buffer, &carries, &inputs, &stacks,
                                        tripsSymbol));
  }

  const Node& node_;
  const Loop& op_;
  const Region& body_;
  Lowering& lowering_;
  View trip_;
  std::vector<Carry> carries_;
  std::vector<Rows> inputs_;
  std::vector<Stack> stacks_;
};

}  // namespace

void lowerLoop(const Node& node, const Loop& op, Lowering& lowering) {
  LoopLowering(node, op, lowering).run();
}

}  // namespace rlx::compiler
