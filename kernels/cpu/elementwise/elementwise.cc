#include "kernels/cpu/elementwise/elementwise.h"

#include <atomic>

#include "kernels/cpu/elementwise/tiling.h"

namespace rlx::cpu {
namespace {

/// Elements times steps: about five microseconds of the cheapest steps.
constexpr int64_t kTaskWork = int64_t{48} * 1024;

/// Runs tile after tile on one thread.
class TileRunner {
 public:
  TileRunner(const Routine& routine, const PlaneTiling& tiling, std::byte* scratch)
      : routine_(routine), tiling_(tiling), scratch_(scratch) {
    routine.prepare(frame_, scratch, tiling.varying);
  }

  /// `addressOf(operand)` is where the tile starts.
  template <typename AddressOf>
  void run(PlaneSize tile, const AddressOf& addressOf) {
    // A broadcast input is often the same for the next tile, and is then staged only once.
    const bool isSameSize = tile.columns == previous_.columns && tile.rows <= previous_.rows;
    previous_ = tile;
    bool stagesOutputs = false;
    for (int index = 0; index < routine_.operandCount(); ++index) {
      const TiledOperand& operand = tiling_.operands[index];
      std::byte* address = addressOf(index);
      if (operand.access == Access::Direct) {
        frame_.bases[index] = address;
        continue;
      }
      frame_.bases[index] = routine_.staging(scratch_, index);
      if (index >= routine_.inputCount()) {
        stagesOutputs = true;
      } else if (!isSameSize || staged_[index] != address) {
        operand.gather(tile, address, frame_.bases[index]);
      }
      staged_[index] = address;
    }
    routine_.run(frame_, tile.rows * tile.columns);
    if (!stagesOutputs) return;
    for (int index = routine_.inputCount(); index < routine_.operandCount(); ++index) {
      const TiledOperand& operand = tiling_.operands[index];
      if (operand.access == Access::Staged) {
        operand.scatter(tile, frame_.bases[index], staged_[index]);
      }
    }
  }

  bool succeeded() const { return !frame_.dividedByZero; }

 private:
  const Routine& routine_;
  const PlaneTiling& tiling_;
  std::byte* scratch_;
  Frame frame_;
  PlaneSize previous_{0, 0};
  std::array<std::byte*, Program::kMaxOperands> staged_;  ///< Set by the first tile.
};

/// From this length on, starting each step anew for a row is cheaper than staging the row.
constexpr int64_t kShortestRow = 32;

/// For rows that are dense in every operand, and fit in one block.
bool runRowByRow(const Routine& routine, PlaneSize plane, const BlockOperand* operands,
                 std::byte* scratch) {
  Frame frame;
  routine.prepare(frame, scratch, ~InputSet{0});
  for (int64_t row = 0; row < plane.rows; ++row) {
    for (int index = 0; index < routine.operandCount(); ++index) {
      const BlockOperand& operand = operands[index];
      frame.bases[index] = operand.data + row * operand.rowStride * routine.elementSize(index);
    }
    routine.run(frame, plane.columns);
  }
  return !frame.dividedByZero;
}

}  // namespace

struct ElementwiseKernel::State {
  State(const Program& program, Isa isa) : routine(program, isa, Aliasing::InPlace) {}

  [[gnu::noinline]] bool runTiles(const Context& context, std::byte* const* operands) const;

  Routine routine;
  /// Above 0 if the shape is one tile with dense outputs: the case of small loop bodies.
  int64_t smallPoints = 0;
  OperandList stagedInputs;
  int64_t tiles = 0;
  int64_t tilesPerTask = 1;
  int64_t tasks = 0;
  Tiling tiling{};
};

bool ElementwiseKernel::State::runTiles(const Context& context, std::byte* const* operands) const {
  std::atomic<bool> succeeded = true;
  parallelFor(context, tasks, [&](int64_t task, int worker) {
    TileRunner runner(routine, tiling.inner, context.scratch + worker * routine.scratchBytes());
    const int64_t first = task * tilesPerTask;
    TileCursor cursor = tiling.cursor(tiling.inner.tile, first);
    for (int64_t left = std::min(tilesPerTask, tiles - first); left > 0; --left) {
      runner.run(cursor.size(),
                 [&](int operand) { return operands[operand] + tiling.offset(cursor, operand); });
      cursor.advance();
    }
    if (!runner.succeeded()) succeeded.store(false, std::memory_order_relaxed);
  });
  return succeeded.load(std::memory_order_relaxed);
}

ElementwiseKernel::ElementwiseKernel(const Program& program, Isa isa)
    : state_(std::make_unique<State>(program, isa)) {}
ElementwiseKernel::ElementwiseKernel(ElementwiseKernel&&) noexcept = default;
ElementwiseKernel& ElementwiseKernel::operator=(ElementwiseKernel&&) noexcept = default;
ElementwiseKernel::~ElementwiseKernel() = default;

void ElementwiseKernel::bind(const ElementwiseShape& shape) {
  State& state = *state_;
  state.tiling.choose(state.routine, shape);
  const PlaneTiling& inner = state.tiling.inner;
  state.tiles = state.tiling.tileCount(inner.tile);
  const int64_t work = state.tiling.points * state.routine.stepCount();
  const int64_t wantedTasks = std::max<int64_t>(work / kTaskWork, 1);
  state.tilesPerTask = std::max<int64_t>(divideRoundingUp(state.tiles, wantedTasks), 1);
  state.tasks = divideRoundingUp(state.tiles, state.tilesPerTask);

  const bool stagesOutputs =
      std::any_of(inner.operands.begin() + state.routine.inputCount(),
                  inner.operands.begin() + state.routine.operandCount(),
                  [](const TiledOperand& operand) { return operand.access != Access::Direct; });
  state.smallPoints = state.tiles == 1 && !stagesOutputs ? state.tiling.points : 0;
  state.stagedInputs = {};
  for (int index = 0; index < state.routine.inputCount(); ++index) {
    if (inner.operands[index].access != Access::Direct) state.stagedInputs.add(index);
  }
}

int64_t ElementwiseKernel::scratchBytes(int workers) const {
  return state_->routine.scratchBytes() * (state_->tasks > 1 ? workers : 1);
}

bool ElementwiseKernel::run(const Context& context, std::byte* const* operands) const {
  const State& state = *state_;
  if (state.smallPoints == 0) return state.runTiles(context, operands);
  Frame frame;
  state.routine.prepare(frame, context.scratch, state.tiling.inner.varying);
  for (int index = 0; index < state.routine.operandCount(); ++index) {
    frame.bases[index] = operands[index];
    asm volatile("");  // Keeps this short loop from becoming a call of memcpy.
  }
  for (const int index : state.stagedInputs) {
    const PlaneTiling& tiling = state.tiling.inner;
    frame.bases[index] = state.routine.staging(context.scratch, index);
    tiling.operands[index].gather(tiling.tile, operands[index], frame.bases[index]);
  }
  state.routine.run(frame, state.smallPoints);
  return !frame.dividedByZero;
}

int64_t ElementwiseKernel::blockScratchBytes() const {
  return state_->routine.scratchBytes();
}

bool ElementwiseKernel::runBlock(int64_t rows, int64_t columns, const BlockOperand* operands,
                                 std::byte* scratch) const {
  if (rows == 0 || columns == 0) return true;
  const Routine& routine = state_->routine;
  PlaneTiling tiling;
  bool isFlat = true;
  bool hasDenseRows = true;
  for (int index = 0; index < routine.operandCount(); ++index) {
    tiling.operands[index].rowStride = operands[index].rowStride;
    tiling.operands[index].columnStride = operands[index].columnStride;
    isFlat = isFlat && operands[index].rowStride == operands[index].columnStride * columns;
    hasDenseRows = hasDenseRows && operands[index].columnStride == 1;
  }
  if (!isFlat && hasDenseRows && columns >= kShortestRow && columns <= routine.blockElements()) {
    return runRowByRow(routine, {rows, columns}, operands, scratch);
  }
  tiling.plane = isFlat ? PlaneSize{1, rows * columns} : PlaneSize{rows, columns};
  tiling.choose(routine, false);

  TileRunner runner(routine, tiling, scratch);
  for (int64_t row = 0; row < tiling.plane.rows; row += tiling.tile.rows) {
    for (int64_t column = 0; column < tiling.plane.columns; column += tiling.tile.columns) {
      const PlaneSize tile{std::min(tiling.tile.rows, tiling.plane.rows - row),
                           std::min(tiling.tile.columns, tiling.plane.columns - column)};
      runner.run(tile, [&](int index) {
        const TiledOperand& operand = tiling.operands[index];
        return operands[index].data +
               (row * operand.rowStride + column * operand.columnStride) * operand.elementSize;
      });
    }
  }
  return runner.succeeded();
}

}  // namespace rlx::cpu
