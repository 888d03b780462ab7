#pragma once

#include <memory>
#include <span>
#include <vector>

#include "rlx/host.h"
#include "runtime/session/chunk_queue.h"
#include "schemas/host_generated.h"

namespace rlx::runtime {

class Plan;

/// The application's end of one of a plan's endpoints. Only the members of its kind are used.
struct Endpoint {
  const fb::Endpoint* source;
  std::vector<int64_t> chunkShape;
  /// Of a custom call: the first of its name that takes the host's memory, and the first that takes
  /// a device's. At least one has a `call`.
  rlx_function hostFunction{};
  rlx_function deviceFunction{};
  rlx_hook hook = nullptr;
  void* hookUser = nullptr;
  std::unique_ptr<ChunkQueue> queue;

  const char* name() const { return source->name()->c_str(); }
  /// Whether the tensor is what an Infeed's chunks are.
  bool fits(const rlx_tensor& chunk) const;
};

/// A session's endpoints. They are all made at once, so finding one is safe during a run.
class Endpoints {
 public:
  /// Throws where a custom call has no function. Those given come before those of the plug-ins.
  Endpoints(const Plan& plan, std::span<const rlx_function> functions,
            std::span<const char* const> plugins);

  /// For a thunk: requires an endpoint of that kind.
  Endpoint& at(uint32_t index, fb::EndpointKind kind);
  /// For the application: the error lists those that there are.
  Endpoint& find(const char* name, fb::EndpointKind kind);

  void setHook(const char* name, rlx_hook hook, void* user);
  void push(const char* name, const rlx_tensor& chunk, double timeoutSeconds);

  void startRun();
  void endRun(bool succeeded);

 private:
  std::span<const rlx_function> loadPlugin(const char* path);

  std::vector<std::shared_ptr<void>> plugins_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace rlx::runtime
