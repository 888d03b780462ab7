#include "runtime/cuda/address_space.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/shape.h"
#include "runtime/cuda/driver.h"
#include "runtime/execution/arena.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

constexpr int64_t kGranule = AddressSpace::kGranule;

CUdeviceptr startOf(std::span<std::byte> range) {
  return reinterpret_cast<CUdeviceptr>(range.data());
}

std::optional<int64_t> bytesAskedFor() {
  const char* variable = std::getenv("RLX_CUDA_ARENA_BYTES");
  if (variable == nullptr || *variable == '\0') return {};
  const std::string_view text = variable;
  int64_t bytes = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), bytes);
  if (problem != std::errc() || end != text.end() || bytes <= 0 || bytes > int64_t{1} << 48) {
    fail(RLX_INVALID_ARGUMENT, "RLX_CUDA_ARENA_BYTES is \"%s\", but must be a number of bytes",
         variable);
  }
  return bytes;
}

/// Scratch is a library's workspace, and at most about one more copy of the tensors. Without a
/// bound, most of the memory is left to other sessions.
int64_t plainBytesFor(int64_t tensorBytes, int64_t freeBytes) {
  constexpr int64_t kWorkspaceBytes = int64_t{288} << 20;
  if (tensorBytes < 0) return freeBytes / 4;
  return std::min(2 * std::min(tensorBytes, freeBytes) + kWorkspaceBytes, freeBytes / 8 * 7);
}

}  // namespace

DeviceAddresses::DeviceAddresses(int device, int64_t tensorBytes) : device_(device) {
  if (const std::optional<int64_t> bytes = bytesAskedFor()) {
    allocatePlainly(*bytes);
    return;
  }
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measuring the device's memory");
  // Memory runs out before the arena's two ends can meet in one granule.
  if (tryToReserve(roundUp(static_cast<int64_t>(total), kGranule))) return;
  allocatePlainly(plainBytesFor(tensorBytes, static_cast<int64_t>(free)));
}

DeviceAddresses::~DeviceAddresses() {
  if (!plain_) unreserve();
}

/// Some devices give addresses and then refuse to map them, so one granule is tried at once.
bool DeviceAddresses::tryToReserve(int64_t bytes) {
  CUdeviceptr start = 0;
  if (driver().reserveAddresses(&start, bytes, kGranule, 0, 0) != CUDA_SUCCESS) return false;
  all_ = {reinterpret_cast<std::byte*>(start), static_cast<size_t>(bytes)};
  try {
    commit(all_.first(kGranule));
  } catch (const Error&) {
    unreserve();
    return false;
  }
  committed_.clear();
  driver().unmap(start, kGranule);
  return true;
}

void DeviceAddresses::unreserve() {
  for (const std::span<std::byte> range : committed_) driver().unmap(startOf(range), range.size());
  committed_.clear();
  driver().freeAddresses(startOf(all_), all_.size());
}

void DeviceAddresses::allocatePlainly(int64_t bytes) {
  const auto whole = static_cast<size_t>(roundUp(bytes, kGranule));
  const std::string doing = "allocating an arena of " + std::to_string(whole) +
                            " bytes, whose size RLX_CUDA_ARENA_BYTES sets";
  void* memory = nullptr;
  check(cudaMalloc(&memory, whole), doing.c_str());
  plain_.reset(memory);
  all_ = {static_cast<std::byte*>(memory), whole};
}

void DeviceAddresses::commit(std::span<std::byte> range) {
  if (plain_) return;
  const std::string doing = "taking " + std::to_string(range.size()) + " more bytes for the arena";
  const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, device_};
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
  CUmemGenericAllocationHandle memory = 0;
  checkDriver(driver().create(&memory, range.size(), &properties, 0), doing.c_str());
  const CUresult mapped = driver().map(startOf(range), range.size(), 0, memory, 0);
  // A mapping keeps its memory alive.
  checkDriver(driver().release(memory), doing.c_str());
  checkDriver(mapped, doing.c_str());
  committed_.push_back(range);
  const CUmemAccessDesc access{location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  checkDriver(driver().setAccess(startOf(range), range.size(), &access, 1), doing.c_str());
}

}  // namespace rlx::runtime
