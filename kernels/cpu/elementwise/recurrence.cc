#include "kernels/cpu/elementwise/recurrence.h"

#include <atomic>

#include "kernels/cpu/elementwise/tiling.h"

namespace rlx::cpu {
namespace {

/// For each carry, the operand that its next value is written to. Where that value is stacked too,
/// the next trip reads it from the stack, and it is written only once.
OperandNumbers findSuccessors(const Program& program, int carries) {
  const int inputs = static_cast<int>(program.inputs.size());
  OperandNumbers successors{};
  InputSet taken = 0;
  for (int carry = 0; carry < carries; ++carry) {
    int output = carry;
    for (int stacked = carries; stacked < static_cast<int>(program.outputs.size()); ++stacked) {
      const bool isFree = (taken >> stacked & 1U) == 0;
      if (isFree && program.outputs[stacked] == program.outputs[carry]) output = stacked;
    }
    taken |= 1U << output;
    successors[carry] = inputs + output;
  }
  return successors;
}

/// The outputs of the carries that have a stacked successor.
InputSet findUnwritten(const Program& program, int carries) {
  const OperandNumbers successors = findSuccessors(program, carries);
  InputSet unwritten = 0;
  for (int carry = 0; carry < carries; ++carry) {
    if (successors[carry] != static_cast<int>(program.inputs.size()) + carry) {
      unwritten |= 1U << carry;
    }
  }
  return unwritten;
}

}  // namespace

struct RecurrenceKernel::State {
  State(const Program& program, int carryCount, Isa isa)
      : routine(program, isa, Aliasing::None, findUnwritten(program, carryCount)),
        carries(carryCount),
        successors(findSuccessors(program, carryCount)) {}

  PlaneSize chooseTile(int workers, int64_t trips) const;
  bool runTile(const TileCursor& cursor, std::byte* const* operands, int64_t firstTrip,
               int64_t endTrip, std::byte* scratch) const;

  Routine routine;
  int carries;
  OperandNumbers successors;
  Tiling tiling{};
  std::array<int64_t, Program::kMaxOperands> tripBytes{};
  /// How a carry is read back from its output operand when a run resumes.
  std::array<TiledOperand, Program::kMaxOperands> resumed{};
  // The operands that move from trip to trip, by what that takes.
  OperandList advanced;
  OperandList gathered;
  OperandList scattered;
};

/// Lanes are independent, so cutting them to suit the workers changes no bit of the result.
PlaneSize RecurrenceKernel::State::chooseTile(int workers, int64_t trips) const {
  constexpr int64_t kWorthSharing = int64_t{128} * 1024;
  // Fewer lanes than this, times steps, and a trip's fixed cost is most of its time.
  constexpr int64_t kLeastTripWork = 128;
  PlaneSize tile = tiling.inner.tile;
  if (tiling.points * routine.stepCount() < kWorthSharing / std::max<int64_t>(trips, 1))
    return tile;
  while (tiling.tileCount(tile) < workers) {
    const int64_t lanes = tile.rows * tile.columns;
    if (lanes < 2 * kGroup || lanes * routine.stepCount() < 2 * kLeastTripWork) break;
    if (tile.rows > 1) {
      tile.rows = divideRoundingUp(tile.rows, 2);
    } else {
      tile.columns = roundUp(divideRoundingUp(tile.columns, 2), kGroup);
    }
  }
  return tile;
}

bool RecurrenceKernel::State::runTile(const TileCursor& cursor, std::byte* const* operands,
                                      int64_t firstTrip, int64_t endTrip,
                                      std::byte* scratch) const {
  const PlaneSize tile = cursor.size();
  const int inputs = routine.inputCount();
  const auto& tiled = tiling.inner.operands;
  Frame frame;
  routine.prepare(frame, scratch, tiling.inner.varying);
  std::array<std::byte*, Program::kMaxOperands> addresses{};
  for (int index = 0; index < routine.operandCount(); ++index) {
    addresses[index] =
        operands[index] + tiling.offset(cursor, index) + firstTrip * tripBytes[index];
    const bool isDirect = tiled[index].access == Access::Direct;
    frame.bases[index] = isDirect ? addresses[index] : routine.staging(scratch, index);
  }
  for (int index = 0; index < inputs; ++index) {
    if (index < carries && firstTrip > 0) {
      resumed[index].gather(tile, addresses[inputs + index], frame.bases[index]);
    } else if (tiled[index].access != Access::Direct && tripBytes[index] == 0) {
      if (index < carries || firstTrip < endTrip) {
        tiled[index].gather(tile, addresses[index], frame.bases[index]);
      }
    }
  }

  const int64_t lanes = tile.rows * tile.columns;
  for (int64_t trip = firstTrip; trip < endTrip && !frame.dividedByZero; ++trip) {
    for (const int index : gathered) {
      tiled[index].gather(tile, addresses[index], frame.bases[index]);
      addresses[index] += tripBytes[index];
    }
    routine.run(frame, lanes);
    for (const int index : scattered) {
      tiled[index].scatter(tile, frame.bases[index], addresses[index]);
      addresses[index] += tripBytes[index];
    }
    for (int carry = 0; carry < carries; ++carry) {
      std::byte*& next = frame.bases[successors[carry]];
      if (tiled[successors[carry]].access == Access::Direct) {
        frame.bases[carry] = next;
      } else {
        std::swap(frame.bases[carry], next);
      }
    }
    for (const int index : advanced) frame.bases[index] += tripBytes[index];
  }

  for (int carry = 0; carry < carries; ++carry) {
    tiled[inputs + carry].scatter(tile, frame.bases[carry], addresses[inputs + carry]);
  }
  return !frame.dividedByZero;
}

RecurrenceKernel::RecurrenceKernel(const Program& program, int carries, Isa isa)
    : state_(std::make_unique<State>(program, carries, isa)) {}
RecurrenceKernel::RecurrenceKernel(RecurrenceKernel&&) noexcept = default;
RecurrenceKernel& RecurrenceKernel::operator=(RecurrenceKernel&&) noexcept = default;
RecurrenceKernel::~RecurrenceKernel() = default;

void RecurrenceKernel::bind(const RecurrenceShape& shape) {
  State& state = *state_;
  const Routine& routine = state.routine;
  state.tiling.choose(routine, shape.lanes);
  if (state.tiling.points == 0) return;
  state.advanced = state.gathered = state.scattered = {};
  PlaneTiling& inner = state.tiling.inner;
  for (int index = 0; index < routine.operandCount(); ++index) {
    const bool isInput = index < routine.inputCount();
    const int position = isInput ? index : index - routine.inputCount();
    const bool isCarry = position < state.carries;
    state.tripBytes[index] = isCarry ? 0 : shape.tripStrides[index] * routine.elementSize(index);
    // An output that stays in one place can't also hold the previous trip's carry.
    if (isCarry || (!isInput && state.tripBytes[index] == 0)) inner.stage(routine, index);

    const TiledOperand& operand = inner.operands[index];
    if (isCarry) {
      if (isInput) continue;
      state.resumed[position] = operand;
      state.resumed[position].copier = choosePlaneCopier(
          {.sourceRowStride = operand.rowStride, .sourceColumnStride = operand.columnStride},
          routine.elementSize(index), routine.isa());
    } else if (operand.access == Access::Direct) {
      if (state.tripBytes[index] != 0) state.advanced.add(index);
    } else if (!isInput) {
      state.scattered.add(index);
    } else if (state.tripBytes[index] != 0) {
      state.gathered.add(index);
    }
  }
}

int64_t RecurrenceKernel::scratchBytes(int workers) const {
  return state_->routine.scratchBytes() * workers;
}

bool RecurrenceKernel::run(const Context& context, std::byte* const* operands, int64_t firstTrip,
                           int64_t endTrip) const {
  const State& state = *state_;
  if (state.tiling.points == 0) return true;
  const PlaneSize tile = state.chooseTile(context.workerCount(), endTrip - firstTrip);
  std::atomic<bool> succeeded = true;
  parallelFor(context, state.tiling.tileCount(tile), [&](int64_t task, int worker) {
    std::byte* scratch = context.scratch + worker * state.routine.scratchBytes();
    if (!state.runTile(state.tiling.cursor(tile, task), operands, firstTrip, endTrip, scratch)) {
      succeeded.store(false, std::memory_order_relaxed);
    }
  });
  return succeeded.load(std::memory_order_relaxed);
}

}  // namespace rlx::cpu
