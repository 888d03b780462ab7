#include "runtime/cuda/address_space.h"

#include <cuda.h>

#include "kernels/shape.h"
#include "runtime/cuda/errors.h"
#include "runtime/execution/arena.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

/// Looked up and not linked, so that the module loads where there is no driver, and can say so.
template <typename Function>
Function* driverFunction(const char* name) {
  constexpr int kVersion = 12000;
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, kVersion, cudaEnableDefault, nullptr),
        "looking up the driver's functions");
  if (function == nullptr) fail(RLX_UNAVAILABLE, "the NVIDIA driver has no %s", name);
  return reinterpret_cast<Function*>(function);
}

#define RLX_DRIVER_FUNCTION(member, name) \
  decltype(&name) member = driverFunction<decltype(name)>(#name)
struct Driver {
  RLX_DRIVER_FUNCTION(reserveAddresses, cuMemAddressReserve);
  RLX_DRIVER_FUNCTION(freeAddresses, cuMemAddressFree);
  RLX_DRIVER_FUNCTION(create, cuMemCreate);
  RLX_DRIVER_FUNCTION(release, cuMemRelease);
  RLX_DRIVER_FUNCTION(map, cuMemMap);
  RLX_DRIVER_FUNCTION(unmap, cuMemUnmap);
  RLX_DRIVER_FUNCTION(setAccess, cuMemSetAccess);
};
#undef RLX_DRIVER_FUNCTION

const Driver& driver() {
  static const Driver kDriver;
  return kDriver;
}

/// The driver numbers its errors as the runtime does.
void checkDriver(CUresult result, const char* doing) {
  check(static_cast<cudaError_t>(result), doing);
}

CUdeviceptr startOf(std::span<std::byte> range) {
  return reinterpret_cast<CUdeviceptr>(range.data());
}

}  // namespace

DeviceAddresses::DeviceAddresses(int device) : device_(device) {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measuring the device's memory");
  // Memory runs out before the arena's two ends can meet in one granule.
  const size_t bytes = roundUp(static_cast<int64_t>(total), AddressSpace::kGranule);
  CUdeviceptr start = 0;
  checkDriver(driver().reserveAddresses(&start, bytes, AddressSpace::kGranule, 0, 0),
              "reserving addresses for the arena");
  all_ = {reinterpret_cast<std::byte*>(start), bytes};
}

DeviceAddresses::~DeviceAddresses() {
  for (const std::span<std::byte> range : committed_) driver().unmap(startOf(range), range.size());
  driver().freeAddresses(startOf(all_), all_.size());
}

void DeviceAddresses::commit(std::span<std::byte> range) {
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
