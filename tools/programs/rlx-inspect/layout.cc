#include "tools/programs/rlx-inspect/layout.h"

#include <algorithm>
#include <optional>

#include <fmt/format.h>

#include "runtime/execution/arena_offsets.h"
#include "runtime/execution/dims.h"
#include "runtime/execution/thunk.h"
#include "runtime/system/error.h"
#include "tools/programs/rlx-inspect/thunk_detail.h"

namespace rlx::tools {
namespace {

using Indices = flatbuffers::Vector<uint32_t>;
using runtime::require;

class Walk {
 public:
  Walk(const runtime::Plan& plan, const std::vector<ChosenSize>& sizes)
      : root_(plan.root()),
        sizes_(sizes),
        dims_(plan.expressions(), sizes.size()),
        isDerived_(sizes.size()),
        slots_(root_.buffers()->size()),
        offsets_(slots_.size()) {
    for (uint32_t symbol = 0; symbol < sizes.size(); ++symbol) {
      dims_.setSymbol(symbol, sizes[symbol].value);
    }
  }

  Layout run() && {
    for (const fb::Check* check : *root_.schedules()->Get(0)->stages()->Get(0)->checks()) {
      if (dims_.tryValue(check->condition()).value_or(0) == 0) layout_.passesChecks = false;
    }
    walkSchedule(0, 0, "");
    for (const fb::Output* output : *root_.outputs()) {
      Layout::Buffer& buffer = slotOf(output->value()->buffer()).buffer;
      buffer.isOutput = true;
      buffer.end = layout_.steps.size();
    }
    collectBuffers();
    for (size_t symbol = 0; symbol < sizes_.size(); ++symbol) {
      if (!isDerived_[symbol]) layout_.sizes.push_back(sizes_[symbol]);
    }
    return std::move(layout_);
  }

 private:
  struct Slot {
    Layout::Buffer buffer;
    bool isUsed = false;
  };

  Slot& slotOf(uint32_t buffer) {
    require(buffer < slots_.size(), "a known buffer");
    return slots_[buffer];
  }

  const Indices& known(const Indices* buffers) {
    for (const uint32_t buffer : *buffers) slotOf(buffer);
    return *buffers;
  }

  void walkSchedule(uint32_t index, int64_t outerFloor, std::string opens) {
    const fb::Schedule& schedule = *root_.schedules()->Get(index);
    const int64_t floor = offsets_.topOf(known(schedule.above()), outerFloor);
    for (uint32_t position = 0; position < schedule.stages()->size(); ++position) {
      const fb::Stage& stage = *schedule.stages()->Get(position);
      const int64_t base = offsets_.topOf(known(stage.above()), floor);
      for (const fb::Placement* placement : *stage.placements()) place(*placement, base);
      bool opensStage = position > 0;
      if (opensStage) opens += fmt::format("{}stage {}", opens.empty() ? "" : ", ", position + 1);
      for (const fb::Thunk* thunk : *stage.thunks()) {
        layout_.steps.push_back({.detail = thunkDetail(root_, *thunk, dims_),
                                 .opens = std::exchange(opens, {}),
                                 .opensStage = std::exchange(opensStage, false)});
        walkThunk(*thunk, floor);
      }
    }
  }

  void place(const fb::Placement& placement, int64_t base) {
    const int64_t offset = offsets_.topOf(known(placement.above()), base);
    int64_t bytes = dims_.tryValue(placement.bytes()).value_or(-1);
    if (bytes < 0 || bytes > runtime::kMaxBufferBytes - offset) {
      ++layout_.unsizedCount;
      bytes = 0;
    }
    slotOf(placement.buffer()).buffer = {.offset = offset, .bytes = bytes};
    const int64_t end = offsets_.place(placement.buffer(), bytes, *placement.above(), base);
    layout_.arenaBytes = std::max(layout_.arenaBytes, end);
  }

  void walkThunk(const fb::Thunk& thunk, int64_t floor) {
    const size_t number = layout_.steps.size() - 1;
    if (const fb::Loop* loop = thunk.kind_as_Loop()) {
      walkSchedule(loop->body(), floor, "");
      if (loop->tripsSymbol() >= 0) assume(loop->tripsSymbol());
    } else if (const fb::Group* group = thunk.kind_as_Group()) {
      walkSchedule(group->body(), floor, "");
    } else if (const fb::Case* choice = thunk.kind_as_Case()) {
      for (uint32_t branch = 0; branch < choice->branches()->size(); ++branch) {
        walkSchedule(choice->branches()->Get(branch), floor, fmt::format("branch {}", branch));
      }
    } else if (const fb::DefineSymbols* definition = thunk.kind_as_DefineSymbols()) {
      derive(*definition->symbols(), *definition->values());
    } else if (const fb::Append* append = thunk.kind_as_Append()) {
      derive(*append->symbols(), *append->extents());
    }
    const size_t end = layout_.steps[number].end = layout_.steps.size();
    for (const Indices* buffers : {thunk.reads(), thunk.writes()}) {
      for (const uint32_t buffer : *buffers) use(slotOf(buffer), number, end);
    }
  }

  static void use(Slot& slot, size_t begin, size_t end) {
    slot.buffer.begin = slot.isUsed ? std::min(slot.buffer.begin, begin) : begin;
    slot.buffer.end = std::max(slot.buffer.end, end);
    slot.isUsed = true;
  }

  /// A size that a flag gives stays, so that a carry that grows can be drawn at a later trip.
  void derive(const Indices& symbols, const Indices& expressions) {
    require(symbols.size() == expressions.size(), "a value for each symbol");
    std::vector<int64_t> values;
    for (const uint32_t value : expressions) values.push_back(dims_.tryValue(value).value_or(0));
    for (uint32_t position = 0; position < symbols.size(); ++position) {
      const uint32_t symbol = symbols.Get(position);
      require(symbol < sizes_.size(), "a known symbol");
      if (sizes_[symbol].source == SizeSource::Flag) continue;
      dims_.setSymbol(symbol, values[position]);
      isDerived_[symbol] = true;
    }
  }

  /// A loop's count of trips starts at 0, and then gets a value that only a run would tell.
  void assume(uint32_t symbol) {
    require(symbol < sizes_.size(), "a known symbol");
    dims_.setSymbol(symbol, sizes_[symbol].value);
    isDerived_[symbol] = false;
  }

  void collectBuffers() {
    // Unsigned, since a malformed plan may have more bytes live than its arena holds.
    std::vector<uint64_t> changes(layout_.steps.size() + 1);
    for (const Slot& slot : slots_) {
      if (!slot.isUsed || slot.buffer.bytes == 0) continue;
      layout_.buffers.push_back(slot.buffer);
      const int64_t bytes = roundUp(slot.buffer.bytes, runtime::kBufferAlignment);
      changes[slot.buffer.begin] += bytes;
      changes[slot.buffer.end] -= bytes;
    }
    uint64_t live = 0;
    for (size_t thunk = 0; thunk < layout_.steps.size(); ++thunk) {
      live += changes[thunk];
      layout_.steps[thunk].liveBytes = static_cast<int64_t>(live);
      layout_.peakLiveBytes = std::max(layout_.peakLiveBytes, layout_.steps[thunk].liveBytes);
    }
    for (const fb::Buffer* buffer : *root_.buffers()) {
      if (buffer->kind() == fb::BufferKind::Growable) ++layout_.growableCount;
    }
  }

  const fb::Plan& root_;
  const std::vector<ChosenSize>& sizes_;
  runtime::Dims dims_;
  std::vector<bool> isDerived_;
  std::vector<Slot> slots_;
  runtime::ArenaOffsets offsets_;
  Layout layout_;
};

}  // namespace

Layout layOut(const runtime::Plan& plan, const std::vector<ChosenSize>& sizes) {
  return Walk(plan, sizes).run();
}

}  // namespace rlx::tools
