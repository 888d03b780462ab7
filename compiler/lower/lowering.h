// Turns IR nodes into thunks. A family's function reads like this:
//
//   const View x = lowering.input(node.operand(0), Layout::Dense);
//   const View y = lowering.output(node.result(), Layout::Dense, {0});
//   lowering.emit(fb::CreateSoftmax(lowering.flatBuffer(), lowering.read(x), lowering.write(y),
//   axis));
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/lower/lower.h"
#include "compiler/plan/plan_builder.h"

namespace rlx::compiler {

/// Dense memory that a region's result should be computed into, to save copying it there.
struct Destination {
  BufferId buffer;
  Dim offset;
  /// Of a carry: the buffer of its old value, which is better still once that value is dead.
  std::optional<BufferId> oldValue;
};

class NativeLowering;

/// Knows where each value lies, and decides where new ones go.
class Lowering : public PlanBuilder {
 public:
  Lowering(const Graph& graph, const LoweringOptions& options);
  ~Lowering();

  const LoweringOptions& options() const { return options_; }
  const Target& target() const { return options_.target; }
  NativeLowering& native() { return *native_; }

  /// Where the value lies, after a copy if its strides don't suit `layout`.
  View input(Value value, Layout layout = Layout::Any);
  /// Chooses where a result of the current node goes: into the tensor that it will become part of,
  /// over a dead operand, or into a new buffer. `overwritable` gives the positions of the operands
  /// that the thunk allows to be the very same view as the result.
  View output(Value result, Layout layout, const std::vector<size_t>& overwritable = {});
  /// A dense result that starts out as a copy of operand `source`, or in its place if that is dead.
  View outputFrom(Value result, size_t source);
  /// Where a value has been placed, if it has been.
  const std::optional<View>& placeOf(Value value) const { return values_[value.id()].view; }
  /// Says where a value lies that was not placed by `output`.
  void define(Value value, const View& view);

  /// Lets nodes of the schedule being built write over this window once its value is dead.
  void allowOverwriting(BufferId window);
  /// Lowers the nodes of a region whose parameters are defined. Results are wished to land at their
  /// destinations, of which there may be fewer; where they did is for the caller to see.
  void lowerRegion(const Region& region,
                   const std::vector<std::optional<Destination>>& destinations);

  PlanImage lowerGraph();

 private:
  /// A use of a value that could read it from where it will be needed.
  struct Wish {
    std::optional<Destination> destination;  ///< Of a region's result; or else:
    const Node* user = nullptr;              ///< A Concat or a Reshape.
    Dim start;                               ///< Along a Concat's axis.
    int depth = 0;                           ///< How many more wishes follow from this one.
  };
  struct ValueState {
    std::optional<View> view;
    int64_t lastUse = 0;  ///< A position in its region; past the last node for a region's result.
    std::optional<Wish> wish;
  };
  struct BufferState {
    int64_t lastUse = -1;  ///< Over the values of its region that lie in it.
    int64_t overwrittenAt = -1;
    bool isOverwritableWindow = false;
  };

  void findLastUses(const Region& region);
  void findWishes(const Region& region,
                  const std::vector<std::optional<Destination>>& destinations);
  void lowerNode(const Node& node);
  BufferState& stateOf(BufferId buffer);
  std::optional<View> deadOperand(Value result, const std::vector<size_t>& overwritable);
  std::optional<View> wishedView(Value value);
  bool isKnownYet(const Shape& dims) const;

  const Graph& graph_;
  const LoweringOptions& options_;
  std::unique_ptr<NativeLowering> native_;
  std::vector<ValueState> values_;
  std::vector<BufferState> bufferStates_;
  std::unordered_set<Dim, DimHash> knownSymbols_;
  const Node* node_ = nullptr;
  int64_t position_ = 0;
};

}  // namespace rlx::compiler
