#include "runtime/session/endpoints.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "runtime/plan/plan.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

constexpr uint32_t kMaxCapacity = 65536;

bool isStream(fb::EndpointKind kind) {
  return kind == fb::EndpointKind::Infeed || kind == fb::EndpointKind::Outfeed;
}

std::vector<int64_t> shapeOf(const fb::Endpoint& endpoint) {
  std::vector<int64_t> shape(endpoint.shape()->size());
  if (!shape.empty())
    std::memcpy(shape.data(), endpoint.shape()->Data(), shape.size() * sizeof(int64_t));
  return shape;
}

[[gnu::cold]] void findFunctions(Endpoint& endpoint, std::span<const rlx_function> functions) {
  for (const rlx_function& function : functions) {
    if (function.name == nullptr || function.call == nullptr) {
      fail(RLX_INVALID_ARGUMENT, "a function for custom calls has a null name or address");
    }
    if (std::strcmp(function.name, endpoint.name()) != 0) continue;
    rlx_function& kept = function.on_device != 0 ? endpoint.deviceFunction : endpoint.hostFunction;
    if (kept.call == nullptr) kept = function;
  }
  if (endpoint.hostFunction.call != nullptr || endpoint.deviceFunction.call != nullptr) return;
  fail(RLX_UNAVAILABLE,
       "the plan calls the function \"%s\", which nobody registered\n"
       "  give it in the session's options, or name a library that has it with --plugin",
       endpoint.name());
}

}  // namespace

bool Endpoint::fits(const rlx_tensor& chunk) const {
  return static_cast<int>(chunk.dtype) == source->elementType() &&
         std::ranges::equal(std::span(chunk.shape, chunk.rank), chunkShape);
}

[[gnu::cold]] Endpoints::Endpoints(const Plan& plan, std::span<const rlx_function> functions,
                                   std::span<const char* const> plugins) {
  std::vector<rlx_function> known(functions.begin(), functions.end());
  for (const char* path : plugins) std::ranges::copy(loadPlugin(path), std::back_inserter(known));
  if (plan.root().endpoints() == nullptr) return;
  for (const fb::Endpoint* source : *plan.root().endpoints()) {
    Endpoint& endpoint = endpoints_.emplace_back(source, shapeOf(*source));
    require(source->kind() <= fb::EndpointKind::MAX && source->shape()->size() <= kMaxRank,
            "a known kind of endpoint");
    if (source->kind() == fb::EndpointKind::CustomCall) {
      findFunctions(endpoint, known);
    } else if (isStream(source->kind())) {
      require(source->capacity() > 0 && source->capacity() <= kMaxCapacity, "a stream's capacity");
      endpoint.queue = std::make_unique<ChunkQueue>(source->capacity());
    }
  }
}

[[gnu::cold]] std::span<const rlx_function> Endpoints::loadPlugin(const char* path) {
  if (path == nullptr) fail(RLX_INVALID_ARGUMENT, "a plug-in's path is null");
  // Without a slash, dlopen would search the system's folders and not the current one.
  const std::string located = std::strchr(path, '/') != nullptr ? path : std::string("./") + path;
  void* library = dlopen(located.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(RLX_IO_ERROR, "the plug-in can't be loaded: %s", dlerror());
  plugins_.emplace_back(library, dlclose);
  const auto list =
      reinterpret_cast<decltype(&rlx_plugin_functions)>(dlsym(library, "rlx_plugin_functions"));
  if (list == nullptr) {
    fail(RLX_INVALID_ARGUMENT, "%s is not a plug-in: it defines no rlx_plugin_functions", path);
  }
  size_t count = 0;
  const rlx_function* functions = list(&count);
  return {functions, functions != nullptr ? count : 0};
}

Endpoint& Endpoints::at(uint32_t index, fb::EndpointKind kind) {
  require(index < endpoints_.size() && endpoints_[index].source->kind() == kind,
          "a known endpoint");
  return endpoints_[index];
}

Endpoint& Endpoints::find(const char* name, fb::EndpointKind kind) {
  for (Endpoint& endpoint : endpoints_) {
    if (endpoint.source->kind() == kind && std::strcmp(endpoint.name(), name) == 0) return endpoint;
  }
  std::string known;
  for (const Endpoint& endpoint : endpoints_) {
    if (endpoint.source->kind() == kind) known += std::string(" \"") + endpoint.name() + '"';
  }
  fail(RLX_INVALID_ARGUMENT, "the plan has no %s named \"%s\"; it has:%s",
       fb::EnumNameEndpointKind(kind), name, known.empty() ? " none" : known.c_str());
}

void Endpoints::setHook(const char* name, rlx_hook hook, void* user) {
  const Endpoint* named = name != nullptr ? &find(name, fb::EndpointKind::Hook) : nullptr;
  for (Endpoint& endpoint : endpoints_) {
    if (named != nullptr && named != &endpoint) continue;
    endpoint.hook = hook;
    endpoint.hookUser = user;
  }
}

void Endpoints::push(const char* name, const rlx_tensor& chunk, double timeoutSeconds) {
  const Endpoint& endpoint = find(name, fb::EndpointKind::Infeed);
  if (chunk.rank > 0 && chunk.shape == nullptr)
    fail(RLX_INVALID_ARGUMENT, "the chunk's shape is null");
  if (!endpoint.fits(chunk)) {
    fail(RLX_INVALID_ARGUMENT, "the chunk is %s%s, but stream \"%s\" takes %s%s",
         rlx_dtype_name(chunk.dtype), shapeText({chunk.shape, chunk.rank}).c_str(), name,
         rlx_dtype_name(static_cast<rlx_dtype>(endpoint.source->elementType())),
         shapeText(endpoint.chunkShape).c_str());
  }
  auto bytes = static_cast<int64_t>(rlx_dtype_size(chunk.dtype));
  for (const int64_t extent : endpoint.chunkShape) bytes *= extent;
  if (bytes > 0 && chunk.data == nullptr) fail(RLX_INVALID_ARGUMENT, "the chunk's data is null");
  endpoint.queue->push(chunk, bytes, timeoutSeconds);
}

void Endpoints::startRun() {
  for (const Endpoint& endpoint : endpoints_) {
    if (endpoint.queue) endpoint.queue->startRun();
  }
}

void Endpoints::endRun(bool succeeded) {
  for (const Endpoint& endpoint : endpoints_) {
    if (endpoint.source->kind() == fb::EndpointKind::Infeed) endpoint.queue->endInfeed(succeeded);
    if (endpoint.source->kind() == fb::EndpointKind::Outfeed) endpoint.queue->endOutfeed(succeeded);
  }
}

}  // namespace rlx::runtime
