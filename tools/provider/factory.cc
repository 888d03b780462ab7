// The library's two entry points, through which ONNX Runtime makes a provider for each session.
#include <memory>

#include "rlx/rlx.h"
#include "tools/provider/execution_provider.h"

namespace rlx::provider {
namespace {

/// It is offered for the CPU, in whose memory its inputs and outputs lie even with a CUDA plan.
OrtStatus* listDevices(OrtEpFactory* factory, const OrtHardwareDevice* const* devices, size_t count,
                       OrtEpDevice** offers, size_t room, size_t* offerCount) noexcept {
  *offerCount = 0;
  for (size_t index = 0; index < count && room > 0; ++index) {
    if (ort().HardwareDevice_Type(devices[index]) != OrtHardwareDeviceType_CPU) continue;
    OrtStatus* status =
        ort().GetEpApi()->CreateEpDevice(factory, devices[index], nullptr, nullptr, offers);
    *offerCount = status == nullptr ? 1 : 0;
    return status;
  }
  return nullptr;
}

OrtStatus* createProvider(OrtEpFactory* /*factory*/, const OrtHardwareDevice* const* /*devices*/,
                          const OrtKeyValuePairs* const* /*metadata*/, size_t /*count*/,
                          const OrtSessionOptions* options, const OrtLogger* logger,
                          OrtEp** provider) noexcept {
  return guarded(
      [&] { *provider = std::make_unique<ExecutionProvider>(options, logger).release(); });
}

OrtEpFactory* newFactory() {
  auto* factory = new OrtEpFactory{};
  factory->ort_version_supported = sharedVersion();
  factory->GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory->GetVendor = [](const OrtEpFactory*) noexcept { return "rlxc"; };
  factory->GetVendorId = [](const OrtEpFactory*) noexcept { return 0U; };
  factory->GetVersion = [](const OrtEpFactory*) noexcept { return rlx_version(); };
  factory->GetSupportedDevices = listDevices;
  factory->CreateEp = createProvider;
  factory->ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<ExecutionProvider*>(provider);
  };
  // It has no memory, transfers or streams of its own.
  factory->CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                                OrtAllocator** allocator) noexcept -> OrtStatus* {
    *allocator = nullptr;
    return nullptr;
  };
  factory->ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory->CreateDataTransfer = [](OrtEpFactory*,
                                   OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory->IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace rlx::provider

// NOLINTBEGIN(readability-identifier-naming): named by ONNX Runtime.
extern "C" {

RLX_API OrtStatus* CreateEpFactories(const char* /*registeredName*/, const OrtApiBase* base,
                                     const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                     size_t room, size_t* count) {
  using namespace rlx::provider;
  if (!connect(*base)) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL,
                                         "rlxc's provider needs ONNX Runtime 1.23 or later");
  }
  return guarded([&] {
    if (room == 0) throw Failure("there is no room for a factory", ORT_INVALID_ARGUMENT);
    factories[0] = newFactory();
    *count = 1;
  });
}

RLX_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
