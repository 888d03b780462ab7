// The kernels that came with the model. runtime/device/launch.cc gives them their arguments.
#include <string>

#include "runtime/cuda/cuda_device.h"
#include "runtime/system/error.h"
#include "schemas/host_generated.h"

namespace rlx::runtime {
namespace {

class ModelKernel final : public DeviceKernel {
 public:
  ModelKernel(CudaDevice& device, cudaKernel_t kernel, const fb::Launch& fields)
      : device_(device),
        kernel_(kernel),
        block_(fields.block()->x(), fields.block()->y(), fields.block()->z()),
        sharedBytes_(fields.sharedBytes()) {}

  std::vector<size_t> parameterSizes() const override {
    std::vector<size_t> sizes;
    for (;;) {
      size_t offset = 0;
      size_t size = 0;
      const cudaError_t result = cudaFuncGetParamInfo(kernel_, sizes.size(), &offset, &size);
      // CUDA tells their number only by refusing the index after the last.
      if (result == cudaErrorInvalidValue) break;
      check(result, "asking for a kernel's parameters");
      sizes.push_back(size);
    }
    static_cast<void>(cudaGetLastError());
    return sizes;
  }

  void launch(const Grid& grid, void** arguments) override {
    check(cudaLaunchKernel(kernel_, dim3(grid[0], grid[1], grid[2]), block_, arguments,
                           sharedBytes_, device_.context().stream),
          "launching the model's kernel");
  }

 private:
  CudaDevice& device_;
  cudaKernel_t kernel_;
  dim3 block_;
  size_t sharedBytes_;
};

/// A kernel may have 48 KB unless it asks for more. It asks for all, as thunks may share a kernel.
void allowSharedMemory(cudaKernel_t kernel, const cudaFuncAttributes& attributes,
                       const fb::Launch& fields, int device) {
  if (static_cast<int>(fields.sharedBytes()) <= attributes.maxDynamicSharedSizeBytes) return;
  int most = 0;
  check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "asking for the device's shared memory");
  const size_t needed = attributes.sharedSizeBytes + fields.sharedBytes();
  if (needed > static_cast<size_t>(most)) {
    fail(RLX_UNAVAILABLE,
         "the kernel \"%s\" needs %zu bytes of shared memory, but the device gives a block %d",
         fields.entry()->c_str(), needed, most);
  }
  const int bytes = most - static_cast<int>(attributes.sharedSizeBytes);
  check(cudaKernelSetAttributeForDevice(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes,
                                        device),
        "giving a kernel its shared memory");
}

}  // namespace

std::unique_ptr<DeviceKernel> CudaDevice::loadKernel(const fb::Launch& launch) {
  const char* entry = launch.entry()->c_str();
  const std::string doing = std::string("loading the model's kernel \"") + entry + '"';
  // Code is loaded lazily, so any of these calls may be the one to find that it doesn't suit.
  const auto checkLoading = [&](cudaError_t result) {
    if (result != cudaErrorNoKernelImageForDevice) return check(result, doing.c_str());
    static_cast<void>(cudaGetLastError());
    fail(RLX_UNAVAILABLE,
         "the model's kernel \"%s\" was compiled for another GPU\n"
         "  embed a cubin for this one, or PTX for it or an earlier one",
         entry);
  };
  Library& library = libraries_[launch.image()->data()];
  if (!library)
    checkLoading(loadLibrary({launch.image()->data(), launch.image()->size()}, library));
  cudaKernel_t kernel = nullptr;
  checkLoading(cudaLibraryGetKernel(&kernel, library.get(), entry));
  cudaFuncAttributes attributes{};
  checkLoading(cudaFuncGetAttributes(&attributes, static_cast<const void*>(kernel)));

  const fb::LaunchExtents& block = *launch.block();
  const auto threads = static_cast<int>(block.x() * block.y() * block.z());
  if (threads > attributes.maxThreadsPerBlock) {
    fail(RLX_INVALID_ARGUMENT,
         "the kernel \"%s\" takes blocks of at most %d threads, but the model gives it %d", entry,
         attributes.maxThreadsPerBlock, threads);
  }
  allowSharedMemory(kernel, attributes, launch, index_);
  return std::make_unique<ModelKernel>(*this, kernel, launch);
}

}  // namespace rlx::runtime
