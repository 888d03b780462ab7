#include "tools/provider/ort_api.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace rlx::provider {
namespace {

constexpr uint32_t kOldestVersion = 23;

const OrtApi* api = nullptr;
uint32_t version = 0;

}  // namespace

bool connect(const OrtApiBase& base) {
  // Asking for an API that it lacks would make it print an error.
  const char* minor = std::strchr(base.GetVersionString(), '.');
  version = minor != nullptr ? std::strtoul(minor + 1, nullptr, 10) : 0;
  api = base.GetApi(std::max(sharedVersion(), 1U));
  return api != nullptr && version >= kOldestVersion;
}

const OrtApi& ort() {
  return *api;
}

uint32_t ortVersion() {
  return version;
}

uint32_t sharedVersion() {
  return std::min<uint32_t>(version, ORT_API_VERSION);
}

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status);
  throw Failure(ort().GetErrorMessage(status), ort().GetErrorCode(status));
}

OrtStatus* statusOfCurrentException() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return ort().CreateStatus(failure.code(), failure.what());
  } catch (const std::bad_alloc&) {
    return ort().CreateStatus(ORT_FAIL, "out of memory");
  } catch (const std::exception& error) {
    return ort().CreateStatus(ORT_FAIL, error.what());
  }
}

Tensor::Tensor(const OrtValue* source) : value(source) {
  const auto info = create<OrtTensorTypeAndShapeInfo>(ort().GetTensorTypeAndShape, value);
  type = query<ONNXTensorElementDataType>(ort().GetTensorElementType, info.get());
  shape = queryList<int64_t>(ort().GetDimensionsCount, ort().GetDimensions, info.get());
  data = query<const void*>(ort().GetTensorData, value);
}

void log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message) {
  const Owned<OrtStatus> ignored(
      ort().Logger_LogMessage(logger, level, message.c_str(), "rlx", 0, kProviderName));
}

}  // namespace rlx::provider
