#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "runtime/cuda/errors.h"

namespace rlx::runtime {

class Plan;

using Library = Owned<cudaLibrary_t, cudaLibraryUnload>;

/// `image` is PTX or a cubin.
cudaError_t loadLibrary(std::span<const uint8_t> image, Library& library);

/// A plan's weights and generated kernels on one device. Its sessions there share them.
class ResidentPlan {
 public:
  /// Uploads them unless a living session has. The device must be the current one.
  static std::shared_ptr<const ResidentPlan> of(const Plan& plan, int device);

  ResidentPlan(const Plan& plan, int device);

  std::byte* weights() const { return static_cast<std::byte*>(weights_.get()); }
  cudaKernel_t kernel(const char* name) const;

 private:
  Library library_;
  Owned<void*, cudaFree> weights_;
};

}  // namespace rlx::runtime
