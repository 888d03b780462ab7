// The last step of PlanBuilder: the tables of a plan around its thunks.
#include <algorithm>

#include "compiler/plan/initial_state.h"
#include "compiler/plan/plan_builder.h"
#include "compiler/signature/complex.h"
#include "kernels/shape.h"
#include "rlx/rlx.h"
#include "runtime/execution/dims.h"
#include "runtime/plan/plan_header.h"

namespace rlx::compiler {
namespace {

template <typename Table>
using Offsets = std::vector<flatbuffers::Offset<Table>>;

Range shownRange(Dim dim) {
  const Range range = dim.range();
  const bool isBounded = dim.isConstant() || boundOf(dim);
  return {std::max<int64_t>(range.lower, 0), isBounded ? range.upper : kNoUpperBound};
}

auto dimensionsOf(flatbuffers::FlatBufferBuilder& flatBuffer, const Shape& shape) {
  Offsets<fb::Dimension> dimensions;
  for (const Dim dim : shape) {
    const auto name = flatBuffer.CreateSharedString(dim.isConstant() ? "" : dim.text());
    const Range range = shownRange(dim);
    dimensions.push_back(fb::CreateDimension(flatBuffer, range.lower, range.upper, name));
  }
  return flatBuffer.CreateVector(dimensions);
}

/// Sizes to pack the arena for. Others still get valid offsets, if less tight ones.
void setTypicalValues(runtime::Dims& dims, const Shape& symbols, std::span<const View> inputs) {
  constexpr int64_t kTypicalBatch = 1;
  constexpr int64_t kTypicalLength = 128;
  for (uint32_t index = 0; index < symbols.size(); ++index) {
    const Range range = symbols[index].range();
    const bool isBatch = std::ranges::any_of(inputs, [&](const View& input) {
      return input.rank() > 1 && input.shape.front() == symbols[index];
    });
    const int64_t guess = std::max(range.lower, isBatch ? kTypicalBatch : kTypicalLength);
    dims.setSymbol(index, range.upper < kMaxExtent ? range.upper : guess);
  }
}

}  // namespace

flatbuffers::Offset<fb::Input> PlanBuilder::inputTable(const GraphInput& input, const View& view,
                                                       const Shape& initialShape, bool isUnused) {
  OperandOffset defaultValue;
  if (input.defaultValue) defaultValue = operand(weights(input.defaultValue->dense()));
  const auto name = flatBuffer_.CreateString(input.name);
  const IndicesOffset shape = expressions(view.shape);
  const auto dimensions = dimensionsOf(flatBuffer_, view.shape);
  const IndicesOffset start = initialShape != view.shape ? expressions(initialShape) : 0;
  const int32_t presence = input.presence ? static_cast<int32_t>(symbol(*input.presence)) : -1;
  return fb::CreateInput(flatBuffer_, name, static_cast<uint8_t>(view.element), shape, dimensions,
                         view.buffer, defaultValue, isUnused, start, presence);
}

Offsets<fb::Input> PlanBuilder::inputTables(const Graph& graph, std::span<const View> inputs) {
  const std::vector<Shape> starts = initialShapes(graph);
  // An input that no thunk reads is still needed for a symbol that no needed input gives.
  std::unordered_set<Dim, DimHash> given;
  std::vector<bool> isNeeded(inputs.size());
  const auto need = [&](size_t index) {
    isNeeded[index] = true;
    if (graph.info.inputs[index].presence) return;
    given.insert(inputs[index].shape.begin(), inputs[index].shape.end());
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (buffers_[inputs[index].buffer].isUsed) need(index);
  }
  const auto isMissing = [&](Dim dim) {
    return !dim.isConstant() && table_.uses(dim) && !given.contains(dim);
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (std::ranges::any_of(inputs[index].shape, isMissing)) need(index);
  }
  const VisibleTypes visible(graph.info);
  Offsets<fb::Input> tables;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const GraphInput& input = graph.info.inputs[index];
    const Type type = visible.ofInput(input.name, inputs[index].type());
    const Shape start(starts[index].begin(), starts[index].begin() + type.rank());
    tables.push_back(
        inputTable(input, denseView(inputs[index].buffer, type), start, !isNeeded[index]));
  }
  return tables;
}

Offsets<fb::Output> PlanBuilder::outputTables(const ModelInfo& info,
                                              std::span<const View> outputs) {
  std::unordered_map<BufferId, int> sharers;
  for (const View& view : outputs) ++sharers[view.buffer];
  const VisibleTypes visible(info);
  Offsets<fb::Output> tables;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const View& view = outputs[index];
    const bool ownsBuffer = kindOf(view.buffer) == fb::BufferKind::Arena && view.offset == 0 &&
                            sizeOf(view.buffer) == bytesOf(view.type()) &&
                            sharers[view.buffer] == 1;
    const auto name = flatBuffer_.CreateString(info.outputs[index]);
    const OperandOffset value = read(view);
    const auto dimensions =
        dimensionsOf(flatBuffer_, visible.ofOutput(info.outputs[index], view.type()).shape);
    tables.push_back(fb::CreateOutput(flatBuffer_, name, value, dimensions, ownsBuffer));
  }
  markLive(open_.back().next);
  return tables;
}

void PlanBuilder::estimateSizes(std::span<const View> inputs) {
  runtime::Dims dims(table_.expressions(), table_.symbols().size());
  setTypicalValues(dims, table_.symbols(), inputs);
  for (ScheduleMemory& schedule : memory_) {
    for (StageMemory& stage : schedule.stages) {
      for (ArenaBuffer& buffer : stage.buffers) {
        const int64_t bytes = dims.tryValue(table_.expression(sizeOf(buffer.id))).value_or(0);
        buffer.lifetime.typicalBytes =
            roundUp(std::clamp<int64_t>(bytes, 0, kMaxExtent), runtime::kBufferAlignment);
      }
    }
  }
}

DraftReader PlanBuilder::draftReader() {
  DraftReader draft{flatBuffer_, table_.expressions()};
  for (const BufferDraft& buffer : buffers_) {
    DraftReader::Buffer& entry = draft.buffers.emplace_back(buffer.schedule);
    if (buffer.kind == fb::BufferKind::Arena && buffer.bytes.isConstant())
      entry.bytes = buffer.bytes.constant();
  }
  return draft;
}

flatbuffers::Offset<fb::Thunk> PlanBuilder::thunkTable(const ThunkDraft& thunk) {
  flatbuffers::Offset<flatbuffers::String> reason;
  if (!thunk.hostReason.empty()) reason = flatBuffer_.CreateSharedString(thunk.hostReason);
  flatbuffers::Offset<fb::Kernel> kernel;
  if (!thunk.kernelName.empty()) {
    const auto name = flatBuffer_.CreateSharedString(thunk.kernelName);
    kernel = fb::CreateKernel(flatBuffer_, name, indices(thunk.kernelBuffers));
  }
  flatbuffers::Offset<flatbuffers::String> interpreted;
  if (!thunk.interpretedReason.empty())
    interpreted = flatBuffer_.CreateSharedString(thunk.interpretedReason);
  const IndicesOffset reads = indices(thunk.reads);
  const IndicesOffset writes = indices(thunk.writes);
  return fb::CreateThunk(flatBuffer_, thunk.kind, thunk.fields, thunk.origin, reads, writes, reason,
                         kernel, nativeImages_.empty() ? 0 : thunk.native, interpreted);
}

flatbuffers::Offset<fb::Schedule> PlanBuilder::scheduleTable(size_t index) {
  Offsets<fb::Stage> stages;
  for (size_t position = 0; position < schedules_[index].size(); ++position) {
    const StageDraft& stage = schedules_[index][position];
    const StageMemory& memory = memory_[index].stages[position];
    Offsets<fb::Placement> placements;
    for (const Stacked& stacked : memory.order) {
      std::vector<uint32_t> above;
      above.reserve(stacked.above.size());
      for (const uint32_t lower : stacked.above) above.push_back(memory.buffers[lower].id);
      const BufferId id = memory.buffers[stacked.buffer].id;
      placements.push_back(
          fb::CreatePlacement(flatBuffer_, id, table_.expression(sizeOf(id)), indices(above)));
    }
    Offsets<fb::Thunk> thunks;
    for (const ThunkDraft& thunk : stage.thunks) thunks.push_back(thunkTable(thunk));
    stages.push_back(fb::CreateStageDirect(flatBuffer_, &stage.symbols, &stage.checks,
                                           &memory.above, &placements, &thunks));
  }
  return fb::CreateScheduleDirect(flatBuffer_, &memory_[index].above, &stages);
}

PlanImage PlanBuilder::finish(const Graph& graph, std::span<const View> inputs,
                              std::span<const View> outputs, fb::Kernels kernels,
                              const DevicePlacer& placeOnDevice) {
  const ModelInfo& info = graph.info;
  const Offsets<fb::Output> outputList = outputTables(info, outputs);
  const Offsets<fb::Input> inputList = inputTables(graph, inputs);
  int32_t stringPool = -1;
  if (const std::string& pool = strings_.bytes(); !pool.empty()) {
    const Tensor bytes = Tensor::copyOf(ElementType::Uint8, {std::ssize(pool)}, pool.data());
    stringPool = static_cast<int32_t>(weights(bytes).buffer);
  }
  estimateSizes(inputs);
  std::optional<ArenaBounds> bounds = layOutArena(memory_);
  flatbuffers::Offset<fb::DeviceCode> deviceCode;
  if (placeOnDevice) deviceCode = placeOnDevice(schedules_, draftReader());

  Offsets<fb::Schedule> schedules;
  for (size_t index = 0; index < schedules_.size(); ++index)
    schedules.push_back(scheduleTable(index));
  std::vector<fb::Buffer> buffers;
  for (const BufferDraft& buffer : buffers_) {
    const bool isWeights = buffer.kind == fb::BufferKind::Weights;
    buffers.emplace_back(buffer.weightsOffset, isWeights ? buffer.bytes.constant() : 0,
                         buffer.kind);
    if (buffer.kind == fb::BufferKind::Growable) bounds.reset();
  }
  Offsets<fb::Symbol> symbols;
  for (const Dim dim : table_.symbols()) {
    symbols.push_back(fb::CreateSymbolDirect(flatBuffer_, dim.text().c_str(), dim.range().lower,
                                             dim.range().upper));
  }
  Offsets<fb::Metadata> metadata;
  const VisibleTypes visible(info);
  for (const auto& [key, value] : visible.metadata()) {
    metadata.push_back(fb::CreateMetadataDirect(flatBuffer_, key.c_str(), value.c_str()));
  }
  Offsets<fb::Endpoint> endpoints;
  for (const auto& [name, kind, capacity, element, shape] : endpoints_) {
    endpoints.push_back(fb::CreateEndpointDirect(flatBuffer_, name.c_str(), kind, capacity,
                                                 static_cast<uint8_t>(element), &shape));
  }
  const auto stringsOf = [&](const std::vector<std::string>& names) {
    Offsets<flatbuffers::String> strings;
    for (const std::string& name : names) strings.push_back(flatBuffer_.CreateString(name));
    return strings;
  };
  const Offsets<flatbuffers::String> initialized = stringsOf(info.initializedInputs);
  const Offsets<flatbuffers::String> frozen = stringsOf(info.frozenInputs);

  const bool hasCode = !nativeImages_.empty();
  flatBuffer_.Finish(fb::CreatePlanDirect(
      flatBuffer_, deviceCode.IsNull() ? fb::Target::Cpu : fb::Target::Cuda, rlx_version(),
      info.hash, &metadata, &inputList, &outputList, &initialized, &frozen, &symbols,
      &table_.expressions(), &buffers, &origins_, &schedules, bounds ? bounds->arenaBytes : -1,
      bounds ? bounds->peakLiveBytes : -1, deviceCode, info.stateCount, &endpoints, kernels,
      stringPool, hasCode ? &nativeImages_ : nullptr,
      bounds && hasCode ? bounds->nativeArenaBytes : -1));
  image_.hasNativeCode = hasCode;
  image_.setSchedule({flatBuffer_.GetBufferPointer(), flatBuffer_.GetSize()});
  return std::move(image_);
}

}  // namespace rlx::compiler
