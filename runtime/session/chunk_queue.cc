#include "runtime/session/chunk_queue.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/execution/executor.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

[[noreturn]] void failOutfeed() {
  fail(RLX_CANCELLED, "the run that wrote the stream has failed");
}

}  // namespace

template <typename Predicate>
void ChunkQueue::waitFor(Lock& lock, double timeoutSeconds, const Predicate& isReady) {
  constexpr double kAsGoodAsForever = 1e9;
  const bool isLimited = timeoutSeconds >= 0 && timeoutSeconds < kAsGoodAsForever;
  const std::chrono::duration<double> limit(isLimited ? timeoutSeconds : kAsGoodAsForever);
  if (!changed_.wait_for(lock, limit, isReady)) fail(RLX_TIMED_OUT, "the stream timed out");
}

template <typename Predicate>
void ChunkQueue::waitInRun(Lock& lock, Supervisor& supervisor, const Predicate& isReady) {
  // Cancelling only sets a flag, so that a signal handler may do it.
  constexpr std::chrono::milliseconds kPollInterval(2);
  while (!changed_.wait_for(lock, kPollInterval, isReady)) supervisor.poll();
}

void ChunkQueue::add(const rlx_tensor& chunk, int64_t bytes) {
  Chunk& slot = slots_[added_ % slots_.size()];
  const auto* data = static_cast<const std::byte*>(chunk.data);
  slot.bytes.assign(data, data + bytes);
  slot.dtype = chunk.dtype;
  slot.rank = chunk.rank;
  slot.followsFailure = std::exchange(owesFailure_, false);
  std::copy_n(chunk.shape, chunk.rank, slot.shape.begin());
  ++added_;
  changed_.notify_all();
}

ChunkQueue::Chunk& ChunkQueue::take() {
  changed_.notify_all();
  return slots_[taken_++ % slots_.size()];
}

void ChunkQueue::push(const rlx_tensor& chunk, int64_t bytes, double timeoutSeconds) {
  Lock lock(mutex_);
  const uint64_t runsBefore = runsEnded_;
  waitFor(lock, timeoutSeconds, [&] { return hasRoom() || runsEnded_ != runsBefore; });
  if (hasFailed_) fail(RLX_CANCELLED, "the run that read the stream has failed");
  if (hasEnd_) fail(RLX_INVALID_ARGUMENT, "the stream was closed");
  if (!hasRoom()) fail(RLX_END_OF_STREAM, "the run that read the stream has ended");
  add(chunk, bytes);
}

void ChunkQueue::close() {
  const Lock lock(mutex_);
  hasEnd_ = !hasFailed_;
  changed_.notify_all();
}

bool ChunkQueue::receive(std::byte* target, Supervisor& supervisor) {
  Lock lock(mutex_);
  waitInRun(lock, supervisor, [&] { return taken_ < added_ || hasEnd_; });
  if (taken_ == added_) return false;
  std::ranges::copy(take().bytes, target);
  return true;
}

void ChunkQueue::send(const rlx_tensor& chunk, int64_t bytes, Supervisor& supervisor) {
  Lock lock(mutex_);
  waitInRun(lock, supervisor, [&] { return hasRoom(); });
  add(chunk, bytes);
}

rlx_tensor ChunkQueue::pop(double timeoutSeconds) {
  Lock lock(mutex_);
  waitFor(lock, timeoutSeconds, [&] { return taken_ < added_ || hasEnd_; });
  if (hasEnd_ && taken_ >= end_) {
    hasEnd_ = false;
    // This failure must not be reported again by the chunk that follows it.
    const bool owedFailure = std::exchange(
        taken_ < added_ ? slots_[taken_ % slots_.size()].followsFailure : owesFailure_, false);
    if (hasFailed_ || owedFailure) failOutfeed();
    fail(RLX_END_OF_STREAM, "the run that wrote the stream has ended");
  }
  if (std::exchange(slots_[taken_ % slots_.size()].followsFailure, false)) failOutfeed();
  std::swap(popped_, take());
  return {popped_.dtype, popped_.rank, popped_.shape.data(), popped_.bytes.data()};
}

void ChunkQueue::startRun() {
  const Lock lock(mutex_);
  if (!hasEnd_) hasFailed_ = false;
}

void ChunkQueue::endInfeed(bool succeeded) {
  const Lock lock(mutex_);
  ++runsEnded_;
  hasFailed_ = !succeeded;
  hasEnd_ = false;
  if (!succeeded) taken_ = added_;
  changed_.notify_all();
}

void ChunkQueue::endOutfeed(bool succeeded) {
  const Lock lock(mutex_);
  hasFailed_ = !succeeded;
  if (!succeeded && taken_ < added_) owesFailure_ = true;
  hasEnd_ = true;
  end_ = added_;
  changed_.notify_all();
}

}  // namespace rlx::runtime
