#pragma once

#include <cstddef>
#include <memory>

#include "runtime/cuda/errors.h"

namespace rlx::runtime {

class Plan;

/// A plan's weights and generated kernels on one device. Its sessions there share them.
class ResidentPlan {
 public:
  /// Uploads them unless a living session has. The device must be the current one.
  static std::shared_ptr<const ResidentPlan> of(const Plan& plan, int device);

  ResidentPlan(const Plan& plan, int device);

  std::byte* weights() const { return static_cast<std::byte*>(weights_.get()); }
  cudaKernel_t kernel(const char* name) const;

 private:
  Owned<cudaLibrary_t, cudaLibraryUnload> library_;
  Owned<void*, cudaFree> weights_;
};

}  // namespace rlx::runtime
