#pragma once

#include <cstdint>
#include <vector>

namespace rlx::compiler {

enum class Target : uint8_t { Cpu, Cuda };

/// What float32 products, and the tensors between them, are computed and stored in. Sums are always
/// accumulated in float32.
enum class Precision : uint8_t { Float32, TensorFloat32, Float16, Bfloat16 };

/// Where loops run. `Auto` is the device, except for a light body that needs the host on each trip.
enum class ScanPlacement : uint8_t { Auto, Host, Device };

struct CudaOptions {
  /// As 90 for sm_90. The plan also holds PTX for the first.
  std::vector<int> architectures = {80, 90};
  ScanPlacement scanPlacement = ScanPlacement::Auto;
};

}  // namespace rlx::compiler
