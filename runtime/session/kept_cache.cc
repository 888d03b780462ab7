#include "runtime/session/kept_cache.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "runtime/device/device.h"
#include "runtime/execution/schedule.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

int64_t productOf(std::span<const int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

bool holds(std::span<const int64_t> shape, int axis, KeptCache::Part part) {
  return part.rows >= 0 && part.rows <= shape[0] && part.positions >= 0 &&
         part.positions <= shape[axis];
}

[[noreturn]] void failUnfit() {
  fail(RLX_INVALID_ARGUMENT, "the saved state is damaged: its cache doesn't fit the plan");
}

void waitFor(Device& device) {
  Supervisor unstoppable;
  device.wait(unstoppable);
}

}  // namespace

class KeptCache::Opening final : public Thunk {
 public:
  explicit Opening(KeptCache& cache) : cache_(cache) {}

  void bind(Binder& binder) override { cache_.bind(binder); }
  void run(Executor& /*executor*/) override { cache_.open(); }

 private:
  KeptCache& cache_;
};

const fb::OpenCache* KeptCache::fieldsIn(const Plan& plan) {
  for (const auto& [thunk, depth] : plan.thunks()) {
    if (depth == 0 && thunk->kind_as_OpenCache() != nullptr) return thunk->kind_as_OpenCache();
  }
  return nullptr;
}

KeptCache::KeptCache(Executor& executor)
    : executor_(executor), device_(executor.buffers.device()), fields_(fieldsIn(executor.plan)) {
  if (fields_ == nullptr) return;
  const fb::Plan& root = executor.plan.root();
  require(root.stateCount() == 1 &&
              root.inputs()->Get(executor.plan.inputCount())->shape()->size() == 2 &&
              !fields_->tensors()->empty() && fields_->axes()->size() == fields_->tensors()->size(),
          "a matrix of state beside a cache");
  for (const fb::Operand* operand : *fields_->tensors()) {
    const int axis = fields_->axes()->Get(tensors_.size());
    const std::vector<int64_t> empty(operand->shape()->size());
    require(axis > 0 && axis < std::ssize(empty) && std::ssize(empty) <= kMaxRank &&
                isValid(static_cast<ElementType>(operand->elementType())),
            "an axis of positions in a cache");
    tensors_.push_back({.operand = operand, .axis = axis, .held = empty, .wanted = empty});
  }
}

std::unique_ptr<Thunk> KeptCache::makeThunk(const fb::OpenCache& fields, Loader& loader) {
  // In a loop, it could take the memory from under the loop's windows.
  require(&fields == fields_, "one cache, in the first schedule");
  for (Tensor& tensor : tensors_) {
    constexpr StageRange kEverywhere{0, std::numeric_limits<uint32_t>::max()};
    tensor.buffer = &claimBuffer(loader, tensor.operand->buffer(), kEverywhere);
    tensor.buffer->isWritable = true;
  }
  return std::make_unique<Opening>(*this);
}

int64_t KeptCache::bytes() const {
  int64_t total = 0;
  for (size_t index = 0; index < tensors_.size(); ++index) {
    total += bytesOf(index, tensors_[index].held);
  }
  return total;
}

void KeptCache::drop() {
  soundPositions_ = 0;
  for (Tensor& tensor : tensors_) {
    std::ranges::fill(tensor.held, 0);
    tensor.earlier = {};
    if (tensor.room.onHost) tensor.room.onHost->discardFrom(0);
  }
}

std::vector<int64_t> KeptCache::shapeOf(size_t index, Part part) const {
  const Tensor& tensor = tensors_[index];
  require(holds(tensor.held, tensor.axis, part), "state that its cache holds");
  std::vector<int64_t> shape = tensor.held;
  shape[0] = part.rows;
  shape[tensor.axis] = part.positions;
  return shape;
}

int64_t KeptCache::bytesOf(size_t index, std::span<const int64_t> shape) const {
  int64_t bytes = elementSize(static_cast<ElementType>(tensors_[index].operand->elementType()));
  // An extent of 0 must not hide others whose product overflows.
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes) ||
        bytes > kMaxBufferBytes) {
      fail(RLX_OUT_OF_MEMORY, "a cache of shape %s is too large", shapeText(shape).c_str());
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

void KeptCache::save(size_t index, Part part, std::byte* target) const {
  copyPart(tensors_[index], part, shapeOf(index, part), target);
  if (device_ != nullptr) waitFor(*device_);
}

void KeptCache::restore(std::span<const Saved> saved, Part part) {
  std::vector<Room> rooms;
  for (const Tensor& tensor : tensors_) {
    const auto& [shape, bytes] = saved[rooms.size()];
    if (shape.size() != tensor.held.size() || !holds(shape, tensor.axis, part)) failUnfit();
    std::ranges::copy(bytes, rooms.emplace_back(hostRoom(std::ssize(bytes))).data());
  }
  drop();
  for (size_t index = 0; index < tensors_.size(); ++index) {
    tensors_[index].earlier = rooms[index];
    tensors_[index].held = saved[index].shape;
  }
  noteSound();
}

KeptCache::Room KeptCache::hostRoom(int64_t bytes) {
  auto pages = std::make_shared<Pages>(bytes, 2 * bytes);
  // A reply may be far shorter than the room that was asked for it, in each head of each row.
  pages->avoidHugePages();
  return {.onHost = pages, .bytes = pages->size()};
}

void KeptCache::replaceRoom(Tensor& tensor, int64_t bytes) const {
  const Room room =
      device_ != nullptr
          ? Room{.onDevice = device_->allocate(MemoryKind::Device, bytes), .bytes = bytes}
          : hostRoom(bytes);
  if (tensor.earlier.bytes == 0) tensor.earlier = tensor.room;
  tensor.room = room;
  tensor.buffer->address = room.data();
}

void KeptCache::bind(Binder& binder) {
  kept_ = {binder.value(fields_->keptPositions()), binder.value(fields_->keptRows())};
  for (size_t index = 0; index < tensors_.size(); ++index) {
    Tensor& tensor = tensors_[index];
    for (uint32_t axis = 0; axis < tensor.wanted.size(); ++axis) {
      tensor.wanted[axis] = binder.value(tensor.operand->shape()->Get(axis));
    }
    const int64_t bytes = bytesOf(index, tensor.wanted);
    require(holds(tensor.wanted, tensor.axis, kept_), "room for what a cache keeps");
    if (bytes > tensor.room.bytes) replaceRoom(tensor, bytes);
    tensor.buffer->high = bytes;
    binder.denseOutput(tensor.operand);
  }
}

void KeptCache::open() {
  soundPositions_ = 0;
  for (Tensor& tensor : tensors_) {
    if (kept_.positions > 0) rearrange(tensor);
    if (tensor.room.onHost && tensor.held != tensor.wanted) discardUnkept(tensor);
    tensor.earlier = {};
    tensor.held = tensor.wanted;
  }
  soundPositions_ = kept_.positions;
}

void KeptCache::rearrange(Tensor& tensor) const {
  if (!holds(tensor.held, tensor.axis, kept_)) failUnfit();
  for (int axis = 1; axis < std::ssize(tensor.held); ++axis) {
    if (axis != tensor.axis && tensor.held[axis] != tensor.wanted[axis]) failUnfit();
  }
  if (tensor.earlier.bytes == 0) {
    if (tensor.held[tensor.axis] == tensor.wanted[tensor.axis]) return;
    // A device's copies must not overlap.
    if (device_ != nullptr) replaceRoom(tensor, tensor.room.bytes);
  }
  copyPart(tensor, kept_, tensor.wanted, tensor.room.data());
  if (device_ != nullptr && tensor.earlier.onHost) waitFor(*device_);
}

void KeptCache::discardUnkept(const Tensor& tensor) const {
  const auto [lines, position] =
      linesOf(tensor, tensor.wanted, kept_.positions > 0 ? kept_.rows : 0);
  const int64_t stride = tensor.wanted[tensor.axis] * position;
  for (int64_t start = 0; start < lines * stride; start += stride) {
    tensor.room.onHost->discard(start + kept_.positions * position, start + stride);
  }
  tensor.room.onHost->discardFrom(lines * stride);
}

KeptCache::Lines KeptCache::linesOf(const Tensor& tensor, std::span<const int64_t> shape,
                                    int64_t rows) {
  const auto type = static_cast<ElementType>(tensor.operand->elementType());
  return {rows * productOf(shape.subspan(1, tensor.axis - 1)),
          productOf(shape.subspan(tensor.axis + 1)) * elementSize(type)};
}

void KeptCache::copyPart(const Tensor& tensor, Part part, std::span<const int64_t> shape,
                         std::byte* target) const {
  const int axis = tensor.axis;
  const auto [lines, position] = linesOf(tensor, shape, part.rows);
  // Lines that move up in their own room start from the last.
  const bool movesUp = shape[axis] > tensor.held[axis];
  for (int64_t turn = 0; position > 0 && turn < lines; ++turn) {
    const int64_t line = movesUp ? lines - 1 - turn : turn;
    std::byte* to = target + line * shape[axis] * position;
    const std::byte* from = tensor.content() + line * tensor.held[axis] * position;
    if (to != from) executor_.buffers.copy(to, from, part.positions * position);
  }
}

std::unique_ptr<Thunk> makeCacheThunk(const fb::Thunk& thunk, Loader& loader) {
  const fb::OpenCache* fields = thunk.kind_as_OpenCache();
  return fields != nullptr ? loader.executor.cache->makeThunk(*fields, loader) : nullptr;
}

}  // namespace rlx::runtime
