#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/cuda/errors.h"

namespace rlx::runtime {

/// Device addresses that get memory behind them on demand, so that an arena grows without moving.
/// Where the device has no virtual memory to give, as under vGPU, they are one plain allocation.
class DeviceAddresses {
 public:
  /// The device must be the current one. `tensorBytes` is the most that the plan's tensors need, or
  /// negative where that has no bound.
  DeviceAddresses(int device, int64_t tensorBytes);
  DeviceAddresses(const DeviceAddresses&) = delete;
  DeviceAddresses& operator=(const DeviceAddresses&) = delete;
  ~DeviceAddresses();

  std::span<std::byte> all() const { return all_; }
  void commit(std::span<std::byte> range);

 private:
  bool tryToReserve(int64_t bytes);
  void unreserve();
  void allocatePlainly(int64_t bytes);

  int device_;
  std::span<std::byte> all_;
  std::vector<std::span<std::byte>> committed_;
  Owned<void*, cudaFree> plain_;
};

}  // namespace rlx::runtime
