#include "compiler/plan/plan_image.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "kernels/shape.h"
#include "runtime/plan/plan_header.h"

namespace rlx::compiler {

namespace {

using runtime::kBufferAlignment;
using runtime::PlanHeader;

AlignedBytes allocateAligned(int64_t size) {
  void* memory = std::aligned_alloc(kBufferAlignment, roundUp(size + 1, kBufferAlignment));
  if (memory == nullptr) throw std::bad_alloc();
  return {static_cast<std::byte*>(memory), &std::free};
}

}  // namespace

int64_t PlanImage::addWeights(int64_t size, Producer producer) {
  weights_.push_back({size, std::move(producer)});
  return std::exchange(weightBytes_, weightBytes_ + roundUp(size, kBufferAlignment));
}

void PlanImage::setSchedule(std::span<const uint8_t> flatBuffer) {
  schedule_.assign(flatBuffer.begin(), flatBuffer.end());
}

int64_t PlanImage::weightsOffset() const {
  const int64_t alignment = weightBytes_ > 0 ? runtime::kWeightSegmentAlignment : kBufferAlignment;
  return roundUp(int64_t{sizeof(PlanHeader)} + std::ssize(schedule_), alignment);
}

int64_t PlanImage::size() const {
  return weightsOffset() + weightBytes_ + int64_t{sizeof(uint64_t)};
}

void PlanImage::write(const Sink& sink) const {
  std::vector<std::byte> padded(weightsOffset() - sizeof(PlanHeader));
  std::ranges::copy(std::as_bytes(std::span(schedule_)), padded.begin());
  PlanHeader header{.scheduleBytes = schedule_.size(),
                    .weightsOffset = static_cast<uint64_t>(weightsOffset()),
                    .weightBytes = static_cast<uint64_t>(weightBytes_)};
  header.checksum = runtime::scheduleChecksum(header, padded);
  sink(std::as_bytes(std::span(&header, 1)));
  sink(padded);

  int64_t largest = 0;
  for (const Weights& weights : weights_) largest = std::max(largest, weights.size);
  const AlignedBytes staging = allocateAligned(largest);
  runtime::PiecewiseChecksum checksum;
  for (const Weights& weights : weights_) {
    const std::span bytes(staging.get(), roundUp(weights.size, kBufferAlignment));
    std::memset(bytes.data(), 0, bytes.size());
    weights.producer(bytes.first(weights.size));
    checksum.update(bytes);
    sink(bytes);
  }
  const uint64_t sum = checksum.value();
  sink(std::as_bytes(std::span(&sum, 1)));
}

AlignedBytes PlanImage::toMemory() const {
  AlignedBytes memory = allocateAligned(size());
  std::byte* next = memory.get();
  write([&](std::span<const std::byte> bytes) { next = std::ranges::copy(bytes, next).out; });
  return memory;
}

}  // namespace rlx::compiler
