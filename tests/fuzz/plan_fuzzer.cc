// Loads, binds and runs arbitrary plans. Their checksums are mended first, as a forger would.
#include <algorithm>
#include <cstring>
#include <vector>

#include "rlx/rlx.hpp"
#include "runtime/plan/plan_header.h"

namespace {

using rlx::runtime::PlanHeader;

constexpr size_t kArenaBytes = size_t{1} << 20;
constexpr size_t kMaxInputBytes = size_t{1} << 16;

struct alignas(rlx::runtime::kBufferAlignment) Line {
  std::array<std::byte, rlx::runtime::kBufferAlignment> bytes;
};

void mendChecksum(std::span<std::byte> plan) {
  PlanHeader header;
  if (plan.size() < sizeof header) return;
  std::memcpy(&header, plan.data(), sizeof header);
  if (header.weightsOffset < sizeof header || header.weightsOffset > plan.size()) return;
  header.checksum =
      scheduleChecksum(header, plan.first(header.weightsOffset).subspan(sizeof header));
  std::memcpy(plan.data(), &header, sizeof header);
}

/// Zeros, with `extent` for each dimension that may have it.
void run(rlx::Session& session, int64_t extent) {
  std::vector<std::vector<std::byte>> inputs;
  for (const rlx_tensor_info& info : session.plan().inputs()) {
    std::vector<int64_t> shape;
    size_t bytes = rlx_dtype_size(info.dtype);
    for (const rlx_dim& dim : std::span(info.dims, info.rank)) {
      shape.push_back(std::max(dim.min, std::min(extent, dim.max)));
      if (__builtin_mul_overflow(bytes, shape.back(), &bytes) || bytes > kMaxInputBytes) return;
    }
    const std::vector<std::byte>& data = inputs.emplace_back(bytes);
    session.setInput(inputs.size() - 1, {info.dtype, shape.size(), shape.data(), data.data()});
  }
  session.run();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): named by libFuzzer.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<Line> memory(size / sizeof(Line) + 1);
  const std::span bytes = std::as_writable_bytes(std::span(memory)).first(size);
  std::ranges::copy(std::as_bytes(std::span(data, size)), bytes.begin());
  mendChecksum(bytes);
  static std::vector<Line> arena(kArenaBytes / sizeof(Line));
  try {
    rlx::Session session(rlx::Plan::fromMemory(bytes.data(), size), {.threads = 1,
                                                                     .seed = 0,
                                                                     .arena = arena.data(),
                                                                     .arenaSize = kArenaBytes,
                                                                     .verifyWeights = false});
    session.setTimeout(0.02);
    for (const int64_t extent : {3, 1, 0}) run(session, extent);
  } catch (const rlx::Error&) {
    return 0;
  }
  return 0;
}
