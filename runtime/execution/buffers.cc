#include "runtime/execution/buffers.h"

#include <cstring>
#include <limits>
#include <utility>

#include "kernels/shape.h"
#include "runtime/device/device.h"
#include "runtime/plan/plan.h"
#include "runtime/system/error.h"

namespace rlx::runtime {

Buffers::Buffers(const Plan& plan, Home home)
    : buffers_(plan.root().buffers()->size()), home_(home) {
  std::byte* weights = home.device != nullptr ? home.device->weights()
                                              : const_cast<std::byte*>(plan.weights().data());
  constexpr StageRange kEverywhere{0, std::numeric_limits<uint32_t>::max()};
  for (uint32_t index = 0; index < buffers_.size(); ++index) {
    const fb::Buffer& entry = *plan.root().buffers()->Get(index);
    Buffer& buffer = buffers_[index];
    // Even an empty buffer has an address, so that kernels need not allow for null.
    buffer.address = arena().base();
    switch (entry.kind()) {
      case fb::BufferKind::Weights:
        buffer.address = weights + entry.offset();
        buffer.high = entry.size();
        buffer.scope = kEverywhere;
        break;
      case fb::BufferKind::Input: buffer.scope = kEverywhere; break;
      case fb::BufferKind::Growable:
        buffer.scope = kEverywhere;
        buffer.isGrowable = true;
        buffer.isWritable = true;
        break;
      case fb::BufferKind::Arena:
      case fb::BufferKind::Window: break;
    }
  }
}

Buffer& Buffers::at(uint32_t index) {
  require(index < buffers_.size(), "a known buffer");
  return buffers_[index];
}

void Buffers::copy(std::byte* target, const std::byte* source, int64_t bytes) const {
  if (home_.device != nullptr) {
    home_.device->copy(target, source, bytes);
  } else {
    std::memmove(target, source, bytes);
  }
}

void Buffers::swap(Buffer& a, Buffer& b) {
  if (a.high < b.high) moveTo(a, b.high);
  if (b.high < a.high) moveTo(b, a.high);
  std::swap(a.address, b.address);
}

void Buffers::moveTo(Buffer& buffer, int64_t capacity) {
  capacity = roundUp(capacity, kBufferAlignment);
  std::byte* address = arena().takeFromBack(capacity);
  if (buffer.high > 0) copy(address, buffer.address, buffer.high);
  buffer.address = address;
  buffer.high = capacity;
}

}  // namespace rlx::runtime
