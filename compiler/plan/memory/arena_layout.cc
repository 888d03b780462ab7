#include "compiler/plan/memory/arena_layout.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "kernels/shape.h"
#include "runtime/execution/arena_offsets.h"

namespace rlx::compiler {
namespace {

/// What lies in the way at `thunk`, among the first `stageCount` stages. Only the last stage with a
/// live buffer counts, since it lies above all that is live of those before it.
std::vector<uint32_t> highestLive(const ScheduleMemory& schedule, size_t stageCount,
                                  uint32_t thunk) {
  std::vector<uint32_t> live;
  while (live.empty() && stageCount-- > 0) {
    for (const ArenaBuffer& buffer : schedule.stages[stageCount].buffers) {
      const Lifetime& lifetime = buffer.lifetime;
      if (lifetime.first <= thunk && thunk <= lifetime.last) live.push_back(buffer.id);
    }
  }
  return live;
}

int64_t alignedMax(const ArenaBuffer& buffer) {
  return roundUp(*buffer.maxBytes, runtime::kBufferAlignment);
}

/// Places everything at its largest size, as a session would.
int64_t largestArena(std::span<const ScheduleMemory> schedules, bool runsNativeCode) {
  size_t count = 0;
  for (const ScheduleMemory& schedule : schedules) {
    for (const StageMemory& stage : schedule.stages) {
      for (const ArenaBuffer& buffer : stage.buffers)
        count = std::max<size_t>(count, buffer.id + 1);
    }
  }
  runtime::ArenaOffsets offsets(count);
  std::vector<int64_t> floors(schedules.size());
  int64_t top = 0;
  for (size_t index = 0; index < schedules.size(); ++index) {
    if (runsNativeCode && schedules[index].isUnderNativeCode) continue;
    floors[index] = offsets.topOf(schedules[index].above, floors[schedules[index].parent]);
    for (const StageMemory& stage : schedules[index].stages) {
      const int64_t base = offsets.topOf(stage.above, floors[index]);
      const auto idOf = [&](uint32_t position) { return stage.buffers[position].id; };
      for (const Stacked& stacked : stage.order) {
        const ArenaBuffer& buffer = stage.buffers[stacked.buffer];
        const auto above = std::views::transform(stacked.above, idOf);
        top = std::max(top, offsets.place(buffer.id, alignedMax(buffer), above, base));
      }
    }
  }
  return top;
}

int64_t peakLiveBytes(std::span<const ScheduleMemory> schedules) {
  // For each schedule, the bytes live at each thunk, those of the enclosing schedules included.
  std::vector<std::vector<int64_t>> live(schedules.size());
  int64_t peak = 0;
  for (size_t index = 0; index < schedules.size(); ++index) {
    const ScheduleMemory& schedule = schedules[index];
    std::vector<int64_t>& bytes = live[index];
    bytes.resize(schedule.thunkCount + 2);
    if (index > 0) bytes[0] = live[schedule.parent][schedule.parentThunk];
    for (const StageMemory& stage : schedule.stages) {
      for (const ArenaBuffer& buffer : stage.buffers) {
        bytes[buffer.lifetime.first] += alignedMax(buffer);
        bytes[buffer.lifetime.last + 1] -= alignedMax(buffer);
      }
    }
    std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
    peak = std::max(peak, std::ranges::max(bytes));
  }
  return peak;
}

}  // namespace

std::optional<ArenaBounds> layOutArena(std::span<ScheduleMemory> schedules) {
  bool isBounded = true;
  for (ScheduleMemory& schedule : schedules) {
    if (&schedule != schedules.data()) {
      const ScheduleMemory& parent = schedules[schedule.parent];
      const auto later = std::ranges::upper_bound(parent.stages, schedule.parentThunk, {},
                                                  &StageMemory::firstThunk);
      schedule.above = highestLive(parent, later - parent.stages.begin(), schedule.parentThunk);
    }
    for (size_t index = 0; index < schedule.stages.size(); ++index) {
      StageMemory& stage = schedule.stages[index];
      stage.above = highestLive(schedule, index, stage.firstThunk);
      std::vector<Lifetime> lifetimes;
      for (const ArenaBuffer& buffer : stage.buffers) {
        lifetimes.push_back(buffer.lifetime);
        isBounded = isBounded && buffer.maxBytes;
      }
      stage.order = stackBuffers(lifetimes);
    }
  }
  if (!isBounded) return {};
  return ArenaBounds{largestArena(schedules, false), peakLiveBytes(schedules),
                     largestArena(schedules, true)};
}

}  // namespace rlx::compiler
