// How a stage on a device replays its thunks rather than enqueuing them one by one.
#include <algorithm>
#include <bit>

#include "runtime/execution/schedule.h"
#include "runtime/plan/plan.h"

namespace rlx::runtime {

void Stage::listDeviceSteps(Executor& executor) {
  for (const fb::Thunk* thunk : *source_->thunks()) {
    DeviceStep& step = deviceSteps_.emplace_back();
    for (const auto* list : {thunk->reads(), thunk->writes()}) {
      for (const uint32_t index : *list) {
        const Buffer& buffer = executor.buffers.at(index);
        if (executor.plan.root().buffers()->Get(index)->kind() == fb::BufferKind::Weights) continue;
        step.buffers.push_back(&buffer);
      }
    }
  }
}

bool Stage::isRecordable() const {
  return watched_.empty() && source_->checks()->empty() && onlyEnqueues();
}

bool Stage::onlyEnqueues() const {
  return isOnDevice_ &&
         std::ranges::all_of(steps_, [](const Step& step) { return step.thunk->isRecordable(); });
}

void Stage::runOnDevice(Executor& executor) {
  if (executor.isRecording || executor.supervisor.isProfiling()) return runSteps(steps_, executor);
  for (size_t begin = 0; begin < steps_.size(); ++begin) {
    size_t end = begin;
    while (end < steps_.size() && steps_[end].thunk->isRecordable()) ++end;
    if (end > begin) replaySteps(begin, end, executor);
    if (end < steps_.size()) runSteps(std::span(steps_).subspan(end, 1), executor);
    begin = end;
  }
}

Fingerprint Stage::fingerprintOf(size_t begin, size_t end, const Executor& executor) const {
  Fingerprint fingerprint = boundSymbols_;
  fingerprint.add(end);
  fingerprint.add(executor.cpu.scratch);
  for (size_t index = begin; index < end; ++index) {
    for (const Buffer* buffer : deviceSteps_[index].buffers) fingerprint.add(buffer->address);
  }
  return fingerprint;
}

void Stage::replaySteps(size_t begin, size_t end, Executor& executor) {
  std::unique_ptr<ReplayCache>& cache = deviceSteps_[begin].replays;
  if (!cache) cache = std::make_unique<ReplayCache>();
  const std::span<const Step> steps = std::span(steps_).subspan(begin, end - begin);
  ReplayCache::Entry* entry = cache->findOrRemember(fingerprintOf(begin, end, executor));
  const auto enqueue = [&] { runSteps(steps, executor); };
  if (entry == nullptr || !entry->work.replay(executor, enqueue)) enqueue();
}

bool Replayable::replay(Executor& executor, const std::function<void()>& enqueue) {
  if (!recording_) {
    if (!std::has_single_bit(++turns_)) return false;
    const auto stop = [](Executor* recorder) { recorder->isRecording = false; };
    const std::unique_ptr<Executor, decltype(stop)> recorder(&executor);
    executor.isRecording = true;
    try {
      recording_ = executor.buffers.device()->record(enqueue);
    } catch (const Error& error) {
      if (error.status() != RLX_RUN_FAILED) throw;
      return false;
    }
  }
  recording_->replay();
  return true;
}

}  // namespace rlx::runtime
