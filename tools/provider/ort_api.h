// ONNX Runtime's C API, with exceptions and owning handles. Only what version 1.23 has may be
// called without asking `ortVersion`.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <onnxruntime_c_api.h>

namespace rlx::provider {

inline constexpr const char* kProviderName = "RlxExecutionProvider";

/// False if that ONNX Runtime is too old. Nothing else here works before it has succeeded.
bool connect(const OrtApiBase& base);
const OrtApi& ort();
/// 23 for version 1.23.
uint32_t ortVersion();
/// Version 1.23 passes a fused node nothing that its graphs capture, gives a body no parent, and
/// makes up clashing names for what is claimed in two calls. Version 1.32 is known not to.
inline bool hasEarlyPlugIns() {
  return ortVersion() < 32;
}
/// For the field `ort_version_supported` of what ONNX Runtime is handed.
uint32_t sharedVersion();

class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& message, OrtErrorCode code = ORT_FAIL)
      : std::runtime_error(message), code_(code) {}

  OrtErrorCode code() const { return code_; }

 private:
  OrtErrorCode code_;
};

/// Takes the status over, and throws Failure unless it is null.
void check(OrtStatus* status);

/// Call it while handling an exception.
OrtStatus* statusOfCurrentException() noexcept;

/// For the functions that ONNX Runtime calls.
template <typename Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return statusOfCurrentException();
  }
}

/// The result of a function that takes its address last.
template <typename Result, typename Function, typename... Arguments>
Result query(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

/// The results of a pair of functions, which count and then fill an array.
template <typename Item, typename Count, typename Fill, typename Owner>
std::vector<Item> queryList(Count count, Fill fill, const Owner* owner) {
  std::vector<Item> items(query<size_t>(count, owner));
  if (!items.empty()) check(fill(owner, items.data(), items.size()));
  return items;
}

struct Release {
  void operator()(OrtEnv* handle) const { ort().ReleaseEnv(handle); }
  void operator()(OrtKeyValuePairs* handle) const { ort().ReleaseKeyValuePairs(handle); }
  void operator()(OrtOpAttr* handle) const { ort().ReleaseOpAttr(handle); }
  void operator()(OrtSession* handle) const { ort().ReleaseSession(handle); }
  void operator()(OrtSessionOptions* handle) const { ort().ReleaseSessionOptions(handle); }
  void operator()(OrtStatus* handle) const { ort().ReleaseStatus(handle); }
  void operator()(OrtValue* handle) const { ort().ReleaseValue(handle); }
  void operator()(OrtTensorTypeAndShapeInfo* handle) const {
    ort().ReleaseTensorTypeAndShapeInfo(handle);
  }
};

template <typename Handle>
using Owned = std::unique_ptr<Handle, Release>;

template <typename Handle, typename Function, typename... Arguments>
Owned<Handle> create(Function function, Arguments... arguments) {
  return Owned<Handle>(query<Handle*>(function, arguments...));
}

/// A view of a dense tensor, which lives as long as its OrtValue.
struct Tensor {
  explicit Tensor(const OrtValue* source);

  size_t bytes() const { return query<size_t>(ort().GetTensorSizeInBytes, value); }

  const OrtValue* value;
  ONNXTensorElementDataType type;
  std::vector<int64_t> shape;
  const void* data;
};

void log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message);

}  // namespace rlx::provider
