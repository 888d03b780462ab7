#include "runtime/cuda/resident_plan.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/plan/plan.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

uint32_t architectureOf(int device) {
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device),
        "asking for the device's architecture");
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device),
        "asking for the device's architecture");
  return 10 * major + minor;
}

/// A cubin runs on later devices of its own generation, and PTX on all later ones.
const fb::KernelImage& imageFor(const fb::DeviceCode& code, uint32_t architecture) {
  const auto merit = [](const fb::KernelImage* image) {
    return std::pair(!image->isPtx(), image->architecture());
  };
  const fb::KernelImage* best = nullptr;
  std::string held;
  for (const fb::KernelImage* image : *code.images()) {
    if (!image->isPtx()) held += " sm_" + std::to_string(image->architecture());
    const bool runs = image->architecture() <= architecture &&
                      (image->isPtx() || image->architecture() / 10 == architecture / 10);
    if (runs && (best == nullptr || merit(image) > merit(best))) best = image;
  }
  if (best != nullptr) return *best;
  fail(RLX_UNAVAILABLE,
       "the device is sm_%u, but the plan's kernels are for%s\n"
       "  compile the model with --cuda-arch sm_%u",
       architecture, held.c_str(), architecture);
}

}  // namespace

cudaError_t loadLibrary(std::span<const uint8_t> image, Library& library) {
  // A copy is aligned, as a cubin must be, and surely ends in a null, as PTX must.
  std::vector<uint8_t> copy(image.begin(), image.end());
  copy.push_back(0);
  cudaLibrary_t loaded = nullptr;
  const cudaError_t result =
      cudaLibraryLoadData(&loaded, copy.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (result == cudaSuccess) library.reset(loaded);
  return result;
}

std::shared_ptr<const ResidentPlan> ResidentPlan::of(const Plan& plan, int device) {
  static std::mutex mutex;
  static std::map<std::pair<const Plan*, int>, std::weak_ptr<const ResidentPlan>> residents;
  const std::scoped_lock lock(mutex);
  std::erase_if(residents, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const ResidentPlan>& known = residents[{&plan, device}];
  std::shared_ptr<const ResidentPlan> resident = known.lock();
  if (!resident) known = resident = std::make_shared<const ResidentPlan>(plan, device);
  return resident;
}

ResidentPlan::ResidentPlan(const Plan& plan, int device) {
  const fb::DeviceCode& code = *plan.root().deviceCode();
  if (!code.images()->empty()) {
    const auto& stored = *imageFor(code, architectureOf(device)).bytes();
    check(loadLibrary({stored.data(), stored.size()}, library_), "loading the plan's kernels");
  }
  const std::span<const std::byte> bytes = plan.weights();
  const std::string doing = "uploading " + std::to_string(bytes.size()) + " bytes of weights";
  void* weights = nullptr;
  check(cudaMalloc(&weights, std::max<size_t>(bytes.size(), 1)), doing.c_str());
  weights_.reset(weights);
  check(cudaMemcpy(weights, bytes.data(), bytes.size(), cudaMemcpyHostToDevice), doing.c_str());
  check(cudaStreamSynchronize(nullptr), doing.c_str());
}

cudaKernel_t ResidentPlan::kernel(const char* name) const {
  require(library_ != nullptr, "code for the generated kernels");
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryGetKernel(&kernel, library_.get(), name), "finding one of the plan's kernels");
  return kernel;
}

}  // namespace rlx::runtime
