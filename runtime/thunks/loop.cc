#include "runtime/thunks/loop.h"

#include <algorithm>
#include <functional>

#include "runtime/plan/plan.h"

namespace rlx::runtime {
namespace {

bool readsBuffer(const fb::Schedule& schedule, uint32_t buffer) {
  for (const fb::Stage* stage : *schedule.stages()) {
    for (const fb::Thunk* thunk : *stage->thunks()) {
      if (std::count(thunk->reads()->begin(), thunk->reads()->end(), buffer) > 0) return true;
    }
  }
  return false;
}

}  // namespace

[[gnu::cold]] LoopThunk::LoopThunk(const fb::Loop& fields, Loader& loader)
    : fields_(fields), body_(fields.body(), loader) {
  Buffer& trip = claimBuffer(loader, fields.trip(), body_.scope());
  trip.address = reinterpret_cast<std::byte*>(&trip_);
  trip.high = sizeof trip_;
  const Executor& executor = loader.executor;
  if (executor.buffers.device() != nullptr) {
    readsTrip_ = readsBuffer(*executor.plan.root().schedules()->Get(fields.body()), fields.trip());
    trip.address = deviceTrip_ = executor.buffers.arena().takeFromBack(kBufferAlignment);
  }
  if (fields.tripsSymbol() >= 0) loader.symbol(fields.tripsSymbol());

  for (const bool isStack : {false, true}) {
    for (const fb::Rows* rows : isStack ? *fields.stacks() : *fields.inputs()) {
      Buffer& window = claimBuffer(loader, rows->window(), body_.scope());
      window.isWritable = isStack;
      rows_.push_back({rows, &window, isStack});
    }
  }
  carries_.reserve(fields.carries()->size());
  for (const fb::Carry* carry : *fields.carries()) addCarry(*carry, loader);
  if (fields.conditional()) {
    require(!carries_.empty() && !carries_.front().current->isGrowable, "a condition");
    condition_ = carries_.front().current;
  }
}

[[gnu::cold]] void LoopThunk::addCarry(const fb::Carry& fields, Loader& loader) {
  Buffers& buffers = loader.executor.buffers;
  Carry& carry =
      carries_.emplace_back(&fields, &buffers.at(fields.current()), &buffers.at(fields.next()));
  const auto claim = [&](uint32_t window) {
    claimBuffer(loader, window, body_.scope()).isWritable = true;
  };
  switch (fields.handover()) {
    case fb::Handover::InPlace:
      claim(fields.current());
      require(carry.next == carry.current, "one window for a carry that is updated in place");
      return;
    case fb::Handover::Alternate:
      claim(fields.current());
      claim(fields.next());
      rotations_.push_back({carry.current, carry.next, carry.current});
      return;
    case fb::Handover::Trailing:
      claimBuffer(loader, fields.current(), body_.scope());
      require(
          std::ranges::any_of(
              rows_, [&](const Rows& rows) { return rows.isStack && rows.window == carry.next; }),
          "a stack for a carry to trail");
      rotations_.push_back({carry.current, carry.next, carry.next});
      return;
    case fb::Handover::Swap:
      require(carry.current->isGrowable && carry.next->isGrowable, "growable buffers to swap");
      swapped_.push_back(&carry);
      return;
  }
  failMalformed("a known handover");
}

void LoopThunk::bind(Binder& binder) {
  body_.invalidate();
  maxTrips_ = binder.value(fields_.maxTrips());
  for (Rows& rows : rows_) bindRows(rows, binder);
  for (Carry& carry : carries_) bindCarry(carry, binder);
  require(condition_ == nullptr || condition_->high == 1, "one bool as the condition");
}

void LoopThunk::bindRows(Rows& rows, Binder& binder) const {
  const fb::Operand* operand = rows.fields->whole();
  const BoundOperand whole = rows.isStack ? binder.output(operand) : binder.input(operand);
  const BoundOperand row = whole.row();
  require(whole.shape[0] >= maxTrips_, "a row for each trip");
  const int64_t size = elementSize(whole.type);
  rows.first = whole.address;
  rows.step = whole.strides[0] * size;
  Buffer& window = *rows.window;
  window.low = 0;
  window.high = whole.count > 0 ? size : 0;
  for (int axis = 0; axis < row.rank; ++axis) {
    (row.strides[axis] < 0 ? window.low : window.high) +=
        row.strides[axis] * (row.shape[axis] - 1) * size;
  }
}

void LoopThunk::bindCarry(Carry& carry, Binder& binder) const {
  const fb::Handover handover = carry.fields->handover();
  if (handover == fb::Handover::Swap) return;
  const BoundOperand storage = binder.denseOutput(carry.fields->storage());
  carry.storage = storage.address;
  carry.bytes = storage.bytes();
  carry.current->high = carry.bytes;
  if (handover == fb::Handover::Alternate) {
    const BoundOperand spare = binder.denseOutput(carry.fields->spare());
    require(spare.bytes() == carry.bytes, "a spare of the carry's size");
    carry.spare = spare.address;
    carry.next->high = carry.bytes;
  }
  require(maxTrips_ <= 0 || carry.next->high >= carry.bytes, "rows of the carry's size");
}

void LoopThunk::openWindows() {
  for (const Rows& rows : rows_) rows.window->address = rows.first.get();
  for (const Carry& carry : carries_) {
    if (carry.storage.slot != nullptr) carry.current->address = carry.storage.get();
    if (carry.spare.slot != nullptr) carry.next->address = carry.spare.get();
  }
  trip_ = 0;
}

inline bool LoopThunk::continues() const {
  return trip_ < maxTrips_ && (condition_ == nullptr || *condition_->address != std::byte{0});
}

inline void LoopThunk::advance() {
  for (const Rotation& rotation : rotations_) {
    std::byte* successor = rotation.successor->address;
    rotation.current->address = rotation.next->address;
    rotation.next->address = successor;
  }
  for (const Rows& rows : rows_) rows.window->address += rows.step;
  ++trip_;
}

void LoopThunk::storeCarries(const Buffers& buffers) const {
  for (const Carry& carry : carries_) {
    if (carry.bytes > 0 && carry.current->address != carry.storage.get()) {
      buffers.copy(carry.storage.get(), carry.current->address, carry.bytes);
    }
  }
}

bool LoopThunk::unrolls() const {
  // Beyond this, making the graph takes longer than most sessions would gain from it. Where no
  // window moves, the device can count the trips itself.
  const int64_t mostThunks = rows_.empty() ? 1024 : 16384;
  return condition_ == nullptr &&
         maxTrips_ <= mostThunks / (1 + static_cast<int64_t>(body_.lastStage().thunkCount()));
}

bool LoopThunk::hasPlainBody() const {
  const bool nests = body_.scope().end - body_.scope().begin > 1;
  return !nests && swapped_.empty() && fields_.tripsSymbol() < 0;
}

bool LoopThunk::isRecordable() const {
  return hasPlainBody() && (unrolls() || rows_.empty()) && body_.lastStage().isRecordable();
}

/// A loop that only runs once at its sizes would never be recorded with the thunks around it. Its
/// first trip has checked the sizes and let the libraries set themselves up, so the others can be.
bool LoopThunk::suitsHandingOver(const Executor& executor) const {
  // Recording takes about as long as the host needs to drive this many trips.
  constexpr int64_t kFewTrips = 4;
  return trip_ == 1 && maxTrips_ > kFewTrips && !executor.supervisor.isProfiling() &&
         hasPlainBody() && rows_.empty() && !unrolls() && body_.lastStage().onlyEnqueues();
}

/// False where the device refuses the loop, so that the host must go on driving it.
bool LoopThunk::handOver(Schedule::Visit& visit, Executor& executor) {
  Fingerprint fingerprint = visit.enterFirst().fingerprint(executor);
  fingerprint.add(maxTrips_);
  for (const Carry& carry : carries_) {
    fingerprint.add(carry.current->address);
    fingerprint.add(carry.next->address);
  }
  if (fingerprint != laterTripsFingerprint_) laterTrips_ = {};
  laterTripsFingerprint_ = fingerprint;
  const auto enqueue = [&] { recordOnDevice(visit, executor); };
  return laterTrips_.replay(executor, std::ref(enqueue));
}

void LoopThunk::recordOnDevice(Schedule::Visit& visit, Executor& executor) {
  // The sizes of a body that never runs need not make sense.
  if (trip_ >= maxTrips_) return;
  executor.buffers.device()->store(deviceTrip_, &trip_, sizeof trip_);
  const std::byte* condition = condition_ != nullptr ? condition_->address : nullptr;
  executor.buffers.device()->recordLoop({condition, deviceTrip_, maxTrips_}, [&] {
    visit.runAll();
    // A recording has fixed addresses, so carries are copied where they would take turns.
    for (const Carry& carry : carries_) {
      if (carry.next == carry.current) continue;
      executor.buffers.copy(carry.current->address, carry.next->address, carry.bytes);
    }
  });
}

void LoopThunk::runTrip(Schedule::Visit& visit, Executor& executor) {
  executor.supervisor.poll();
  visit.runAll();
  for (const Carry* carry : swapped_) executor.buffers.swap(*carry->current, *carry->next);
  advance();
}

void LoopThunk::runOnDevice(Schedule::Visit& visit, Executor& executor) {
  if (executor.isRecording && !unrolls()) return recordOnDevice(visit, executor);
  while (trip_ < maxTrips_) {
    if (condition_ != nullptr && executor.fetch<uint8_t>(condition_->address) == 0) return;
    if (suitsHandingOver(executor) && handOver(visit, executor)) return;
    if (readsTrip_) executor.buffers.device()->store(deviceTrip_, &trip_, sizeof trip_);
    runTrip(visit, executor);
  }
}

void LoopThunk::run(Executor& executor) {
  openWindows();
  Schedule::Visit visit(body_, executor);
  if (executor.buffers.device() != nullptr) {
    runOnDevice(visit, executor);
  } else if (body_.hasOneStage() && swapped_.empty() && continues()) {
    Stage& stage = visit.enterFirst();
    do {
      executor.supervisor.poll();
      stage.run(executor);
      advance();
    } while (continues());
  } else {
    while (continues()) runTrip(visit, executor);
  }
  storeCarries(executor.buffers);
  if (fields_.tripsSymbol() >= 0) executor.dims.setSymbol(fields_.tripsSymbol(), trip_);
}

}  // namespace rlx::runtime
