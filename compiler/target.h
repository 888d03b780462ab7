#pragma once

#include <cstdint>
#include <vector>

namespace rlx::compiler {

enum class Device : uint8_t { Cpu, Cuda };

/// What float32 products, and the tensors between them, are computed and stored in. Sums are always
/// accumulated in float32.
enum class Precision : uint8_t { Float32, TensorFloat32, Float16, Bfloat16 };

/// Where loops run. `Auto` is the device, except for a light body that needs the host on each trip.
enum class ScanPlacement : uint8_t { Auto, Host, Device };

/// Which thunks of a CPU plan also become machine code. `Everywhere` serves tests of the generator.
enum class NativeCoverage : uint8_t { None, WhereItPays, Everywhere };

struct CudaOptions {
  /// As 90 for sm_90. The plan also holds PTX for the oldest.
  std::vector<int> architectures = {80, 90, 100, 120};
  ScanPlacement scanPlacement = ScanPlacement::Auto;
};

/// Who computes the matmuls and convolutions of a CPU plan.
enum class KernelProvider : uint8_t { Native, OneDnn };

/// What a plan is made for.
struct Target {
  Device device = Device::Cpu;
  Precision precision = Precision::Float32;
  KernelProvider kernels = KernelProvider::Native;
  NativeCoverage native = NativeCoverage::WhereItPays;
  CudaOptions cuda;

  bool isCpu() const { return device == Device::Cpu; }
  bool generatesCode() const { return isCpu() && native != NativeCoverage::None; }
  bool isCuda() const { return device == Device::Cuda; }
};

}  // namespace rlx::compiler
