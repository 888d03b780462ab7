// How a stage on a device replays its thunks rather than enqueuing them one by one.
#include <algorithm>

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
  if (entry == nullptr) return runSteps(steps, executor);
  if (!entry->recording) entry->recording = record(executor, [&] { runSteps(steps, executor); });
  entry->recording->replay();
}

std::unique_ptr<Recording> record(Executor& executor, const std::function<void()>& enqueue) {
  std::unique_ptr<Recording> recording;
  executor.isRecording = true;
  try {
    recording = executor.buffers.device()->record(enqueue);
  } catch (...) {
    executor.isRecording = false;
    throw;
  }
  executor.isRecording = false;
  return recording;
}

}  // namespace rlx::runtime
