#include "compiler/plan/plan_builder.h"

#include <algorithm>
#include <utility>

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

void removeRepeats(std::vector<uint32_t>& list) {
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

}  // namespace

std::optional<int64_t> boundOf(Dim bytes) {
  const int64_t upper = std::max<int64_t>(bytes.range().upper, 0);
  // Without bounded symbols, a large bound only reflects kMaxExtent; a small one comes from a min.
  constexpr int64_t kSurelyMeant = int64_t{1} << 24;
  const auto isBounded = [](Dim symbol) { return symbol.range().upper < kMaxExtent; };
  if (upper < kSurelyMeant) return upper;
  if (upper < kMaxExtent && std::ranges::all_of(symbolsOf(bytes), isBounded)) return upper;
  return {};
}

PlanBuilder::PlanBuilder() {
  origins_.push_back(fb::CreateOriginDirect(flatBuffer_, "", ""));
  openSchedule({});
}

IndicesOffset PlanBuilder::indices(const std::vector<uint32_t>& list) {
  const auto [entry, isNew] = indexLists_.try_emplace(list);
  if (isNew) entry->second = flatBuffer_.CreateVector(list);
  return entry->second;
}

bool PlanBuilder::isPending(Dim dim) const {
  const auto& pending = open_.back().pending;
  return std::ranges::any_of(symbolsOf(dim), [&](Dim symbol) { return pending.contains(symbol); });
}

uint32_t PlanBuilder::expression(Dim dim) {
  if (isPending(dim)) {
    startStage(pendingSymbols());
    open_.back().pending.clear();
  }
  return table_.expression(dim);
}

IndicesOffset PlanBuilder::expressions(std::span<const Dim> dims) {
  std::vector<uint32_t> list;
  for (const Dim dim : dims) list.push_back(expression(dim));
  return indices(list);
}

IndicesOffset PlanBuilder::symbols(std::span<const Dim> dims) {
  std::vector<uint32_t> list;
  for (const Dim dim : dims) list.push_back(symbol(dim));
  return indices(list);
}

OperandOffset PlanBuilder::operand(const View& view) {
  const uint32_t offset = expression(view.offset);
  const IndicesOffset shape = expressions(view.shape);
  const IndicesOffset strides = expressions(view.strides);
  return fb::CreateOperand(flatBuffer_, view.buffer, static_cast<uint8_t>(view.element), offset,
                           shape, strides);
}

OperandOffset PlanBuilder::read(const View& view) {
  open_.back().next.reads.push_back(view.buffer);
  return operand(view);
}

OperandOffset PlanBuilder::write(const View& view) {
  noteWritten(view.buffer);
  return operand(view);
}

OperandOffset PlanBuilder::update(const View& view) {
  noteWritten(view.buffer);
  return read(view);
}

OperandsOffset PlanBuilder::readAll(std::span<const View> views) {
  std::vector<OperandOffset> operands;
  for (const View& view : views) operands.push_back(read(view));
  return flatBuffer_.CreateVector(operands);
}

OperandsOffset PlanBuilder::writeAll(std::span<const View> views) {
  std::vector<OperandOffset> operands;
  for (const View& view : views) operands.push_back(write(view));
  return flatBuffer_.CreateVector(operands);
}

void PlanBuilder::copy(const View& source, const View& target) {
  if (showSameElements(source, target) || product(target.shape) == 0) return;
  Uses interrupted = std::exchange(open_.back().next, {});
  const OperandOffset from = read(source);
  const OperandOffset to = write(target);
  emit(fb::CreateCopy(flatBuffer_, from, to));
  open_.back().next = std::move(interrupted);
}

void PlanBuilder::check(const Requirement& requirement) {
  const uint32_t condition = expression(requirement.condition);
  const IndicesOffset arguments = expressions(requirement.arguments);
  const auto message = flatBuffer_.CreateSharedString(requirement.message);
  schedules_[open_.back().index].back().checks.push_back(
      fb::CreateCheck(flatBuffer_, condition, message, arguments, origin_));
}

BufferId PlanBuilder::newBuffer(fb::BufferKind kind, Dim bytes) {
  buffers_.push_back({kind, bytes, open_.back().index});
  return static_cast<BufferId>(buffers_.size() - 1);
}

View PlanBuilder::temporary(const Type& type) {
  return denseView(newBuffer(fb::BufferKind::Arena, bytesOf(type)), type);
}

View PlanBuilder::weights(const Type& type, const std::string& key, PlanImage::Producer producer) {
  const auto [entry, isNew] = weightsByKey_.try_emplace(key);
  if (isNew) {
    const Dim bytes = bytesOf(type);
    entry->second = newBuffer(fb::BufferKind::Weights, bytes);
    buffers_.back().schedule = 0;
    buffers_.back().weightsOffset = image_.addWeights(bytes.constant(), std::move(producer));
  }
  return denseView(entry->second, type);
}

View PlanBuilder::weights(const Tensor& tensor) {
  // A small tensor is stored whole, which suits every thunk.
  constexpr int64_t kMaxRepeatedBytes = 16384;
  Tensor stored = tensor.denseBytes() <= kMaxRepeatedBytes ? tensor : tensor.withoutRepeats();
  if (stored.type() == ElementType::String) stored = strings_.pooled(stored);
  View view = weights({stored.type(), shapeOf(stored.shape())}, stored.identity(),
                      [stored](std::span<std::byte> bytes) { stored.copyTo(bytes.data()); });
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (view.shape[axis] != tensor.shape()[axis])
      view = view.sliced(axis, 0, tensor.shape()[axis], 0);
  }
  return view;
}

uint32_t PlanBuilder::endpoint(const EndpointDraft& draft) {
  auto found = std::ranges::find_if(endpoints_, [&](const EndpointDraft& other) {
    return other.name == draft.name && other.kind == draft.kind;
  });
  if (found == endpoints_.end()) found = endpoints_.insert(found, draft);
  if (*found != draft)
    fail("another node gives stream \"{}\" another type or capacity", draft.name);
  return static_cast<uint32_t>(found - endpoints_.begin());
}

uint32_t PlanBuilder::originIndex(const Origin& origin) {
  const auto [entry, isNew] = originIndices_.try_emplace(&origin, origins_.size());
  if (isNew) {
    const auto name = flatBuffer_.CreateString(origin.name);
    origins_.push_back(
        fb::CreateOrigin(flatBuffer_, name, flatBuffer_.CreateSharedString(origin.opType)));
  }
  return entry->second;
}

void PlanBuilder::attachNative(flatbuffers::Offset<fb::Native> native, bool appliesAlways) {
  open_.back().next.native = native;
  open_.back().next.isAlwaysNative = appliesAlways;
}

void PlanBuilder::noteDefined(std::span<const Dim> symbols) {
  for (const Dim defined : symbols) {
    symbol(defined);
    open_.back().pending.insert(defined);
  }
}

std::vector<uint32_t> PlanBuilder::pendingSymbols() {
  std::vector<uint32_t> list;
  for (const Dim pending : open_.back().pending) list.push_back(symbol(pending));
  std::ranges::sort(list);
  return list;
}

void PlanBuilder::startStage(std::vector<uint32_t> watchedSymbols) {
  const uint32_t index = open_.back().index;
  schedules_[index].push_back({.symbols = std::move(watchedSymbols)});
  memory_[index].stages.push_back({.firstThunk = memory_[index].thunkCount});
}

void PlanBuilder::openSchedule(std::vector<uint32_t> watchedSymbols) {
  open_.push_back({static_cast<uint32_t>(schedules_.size())});
  schedules_.emplace_back();
  memory_.emplace_back();
  startStage(std::move(watchedSymbols));
}

uint32_t PlanBuilder::nest(const std::function<void()>& lowerBody) {
  const uint32_t outerOrigin = origin_;
  const bool isCovered = isUnderNativeCode() || open_.back().next.isAlwaysNative;
  openSchedule(pendingSymbols());
  memory_.back().isUnderNativeCode = isCovered;
  const uint32_t index = open_.back().index;
  lowerBody();
  open_.pop_back();
  open_.back().next.schedules.push_back(index);
  origin_ = outerOrigin;
  return index;
}

void PlanBuilder::markLive(const Uses& uses) {
  const uint32_t index = open_.back().index;
  for (const auto list : {&Uses::reads, &Uses::writes}) {
    for (const BufferId id : uses.*list) {
      BufferDraft& buffer = buffers_[id];
      if (!isLocal(id)) {
        (open_[open_.size() - 2].next.*list).push_back(id);
        continue;
      }
      const bool isFirstUse = !std::exchange(buffer.isUsed, true);
      if (buffer.kind != fb::BufferKind::Arena) continue;
      const uint32_t now = memory_[index].thunkCount;
      std::vector<StageMemory>& stages = memory_[index].stages;
      if (isFirstUse) {
        expression(buffer.bytes);
        buffer.stage = static_cast<uint32_t>(stages.size() - 1);
        buffer.position = static_cast<uint32_t>(stages.back().buffers.size());
        stages.back().buffers.push_back({id, {.first = now}, boundOf(buffer.bytes)});
      }
      stages[buffer.stage].buffers[buffer.position].lifetime.last = now;
    }
  }
}

void PlanBuilder::emitThunk(fb::ThunkKind kind, flatbuffers::Offset<void> fields) {
  Uses uses = std::exchange(open_.back().next, {});
  removeRepeats(uses.reads);
  removeRepeats(uses.writes);
  markLive(uses);
  const uint32_t index = open_.back().index;
  for (const uint32_t nested : uses.schedules) {
    memory_[nested].parent = index;
    memory_[nested].parentThunk = memory_[index].thunkCount;
  }
  ++memory_[index].thunkCount;
  schedules_[index].back().thunks.push_back({kind, fields, origin_, std::move(uses.reads),
                                             std::move(uses.writes), uses.native,
                                             std::move(uses.interpretedReason)});
}

}  // namespace rlx::compiler
