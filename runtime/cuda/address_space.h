#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace rlx::runtime {

/// Device addresses that get memory behind them on demand, so that an arena grows without moving.
class DeviceAddresses {
 public:
  /// The device must be the current one.
  explicit DeviceAddresses(int device);
  DeviceAddresses(const DeviceAddresses&) = delete;
  DeviceAddresses& operator=(const DeviceAddresses&) = delete;
  ~DeviceAddresses();

  std::span<std::byte> all() const { return all_; }
  void commit(std::span<std::byte> range);

 private:
  int device_;
  std::span<std::byte> all_;
  std::vector<std::span<std::byte>> committed_;
};

}  // namespace rlx::runtime
