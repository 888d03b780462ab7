// Lays out the buffers of nested, staged schedules in one arena.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "compiler/plan/memory/planner.h"

namespace rlx::compiler {

struct ArenaBuffer {
  uint32_t id;
  Lifetime lifetime;  ///< In its schedule's thunks, counted through all the stages.
  std::optional<int64_t> maxBytes;
};

struct StageMemory {
  uint32_t firstThunk = 0;
  std::vector<ArenaBuffer> buffers;

  // Filled in by layOutArena.
  std::vector<uint32_t> above;  ///< Ids of earlier stages' buffers.
  std::vector<Stacked> order;   ///< Of positions in `buffers`.
};

struct ScheduleMemory {
  /// Of a nested schedule: the earlier one that encloses it, and the thunk there that runs it.
  uint32_t parent = 0;
  uint32_t parentThunk = 0;
  uint32_t thunkCount = 0;
  bool isUnderNativeCode = false;  ///< It is never entered where machine code runs.
  std::vector<StageMemory> stages;

  /// Filled in by layOutArena: ids of the parent's buffers.
  std::vector<uint32_t> above;
};

struct ArenaBounds {
  int64_t arenaBytes = 0;
  int64_t peakLiveBytes = 0;
  int64_t nativeArenaBytes = 0;
};

/// The first schedule is the outermost. Gives the bounds if every buffer has a largest size.
std::optional<ArenaBounds> layOutArena(std::span<ScheduleMemory> schedules);

}  // namespace rlx::compiler
