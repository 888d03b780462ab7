// The C API: errors, element types and plans.
#include <array>
#include <cstdio>
#include <limits>
#include <new>
#include <string>

#include "kernels/element_type.h"
#include "runtime/api/c_api.h"
#include "runtime/plan/signature.h"
#include "runtime/session/kept_cache.h"
#include "runtime/system/system_limits.h"
#include "runtime/system/thread_pool.h"

namespace rlx::runtime {
namespace {

/// Fixed in size, so that running out of memory can be reported too.
thread_local std::array<char, 4096> lastError{};

rlx_status record(rlx_status status, const char* message) {
  std::snprintf(lastError.data(), lastError.size(), "%s", message);
  return status;
}

ElementType elementTypeOf(rlx_dtype dtype) {
  const auto number = static_cast<unsigned>(dtype);
  return static_cast<ElementType>(number <= std::numeric_limits<uint8_t>::max() ? number : 0);
}

template <typename Tensors>
std::vector<std::vector<rlx_dim>> dimsOf(const Tensors& tensors) {
  std::vector<std::vector<rlx_dim>> all;
  for (const auto* tensor : tensors) {
    std::vector<rlx_dim>& dims = all.emplace_back();
    for (const fb::Dimension* dimension : *tensor->dimensions()) {
      dims.push_back({dimension->min(), dimension->max(), dimension->name()->c_str()});
    }
  }
  return all;
}

rlx_plan* newHandle(const std::shared_ptr<const Plan>& plan) {
  return new rlx_plan{plan, dimsOf(*plan->root().inputs()), dimsOf(*plan->root().outputs())};
}

const fb::Plan& rootOf(const rlx_plan* plan) {
  return given(plan, "plan").plan->root();
}

template <typename Entries>
const auto& entryOf(const Entries* entries, size_t index) {
  requireBelow(index, entries->size());
  return *entries->Get(static_cast<uint32_t>(index));
}

template <typename Tensors>
size_t indexOf(const Tensors& tensors, size_t visible, const char* name, const char* kind) {
  for (uint32_t index = 0; index < tensors.size(); ++index) {
    if (tensors.Get(index)->name()->string_view() != name) continue;
    if (index < visible) return index;
    fail(RLX_INVALID_ARGUMENT, "%s \"%s\" is state that the session keeps, by --state", kind, name);
  }
  std::string known;
  for (uint32_t index = 0; index < visible; ++index) {
    known += (known.empty() ? "\"" : ", \"") + tensors.Get(index)->name()->str() + "\"";
  }
  fail(RLX_INVALID_ARGUMENT, "the plan has no %s named \"%s\"; its %ss are: %s", kind, name, kind,
       known.empty() ? "none" : known.c_str());
}

void refuseConstantInput(const fb::Plan& plan, const char* name) {
  const auto isNamed = [&](const flatbuffers::String* other) {
    return other->string_view() == name;
  };
  if (std::any_of(plan.initializedInputs()->begin(), plan.initializedInputs()->end(), isNamed)) {
    fail(RLX_INVALID_ARGUMENT,
         "input \"%s\" has an initializer, so it became a constant\n"
         "  to give it at run time, compile with --keep-input %s",
         name, name);
  }
  if (std::any_of(plan.frozenInputs()->begin(), plan.frozenInputs()->end(), isNamed)) {
    fail(RLX_INVALID_ARGUMENT, "input \"%s\" was frozen with --const when the plan was compiled",
         name);
  }
}

}  // namespace

rlx_status statusOfCurrentException() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return record(RLX_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return record(RLX_RUN_FAILED, error.what());
  } catch (...) {
    return record(RLX_RUN_FAILED, "a callback threw an exception");
  }
}

}  // namespace rlx::runtime

using namespace rlx::runtime;

const char* rlx_last_error(void) {
  return lastError.data();
}

const char* rlx_version(void) {
  return RLX_VERSION;
}

const char* rlx_dtype_name(rlx_dtype dtype) {
  return rlx::nameOf(elementTypeOf(dtype)).data();
}

size_t rlx_dtype_size(rlx_dtype dtype) {
  const rlx::ElementType type = elementTypeOf(dtype);
  if (type == rlx::ElementType::String) return sizeof(rlx_string);
  return rlx::isValid(rlx::partTypeOf(type)) ? rlx::elementSize(type) : 0;
}

rlx_status rlx_plan_load(const char* path, rlx_plan** plan) {
  return guarded([&] {
    given(plan, "plan") = nullptr;
    *plan = newHandle(std::make_shared<const Plan>(&given(path, "path")));
  });
}

rlx_status rlx_plan_from_memory(const void* bytes, size_t size, rlx_plan** plan) {
  return guarded([&] {
    given(plan, "plan") = nullptr;
    const std::span memory(&given(static_cast<const std::byte*>(bytes), "bytes"), size);
    *plan = newHandle(std::make_shared<const Plan>(memory));
  });
}

void rlx_plan_destroy(rlx_plan* plan) {
  delete plan;
}

rlx_status rlx_plan_verify_weights(const rlx_plan* plan) {
  return guarded([&] {
    ThreadPool pool(std::min(usableCores(), ThreadPool::kMaxThreads));
    given(plan, "plan").plan->verifyWeights(&pool);
  });
}

rlx_status rlx_plan_bytes(const rlx_plan* plan, const void** bytes, size_t* size) {
  return guarded([&] {
    const Plan& inner = *given(plan, "plan").plan;
    inner.requireUnchanged(nullptr);
    given(bytes, "bytes") = inner.bytes().data();
    given(size, "size") = inner.bytes().size();
  });
}

rlx_status rlx_plan_describe(const rlx_plan* plan, rlx_plan_info* info) {
  return guarded([&] {
    const rlx::fb::Plan& root = rootOf(plan);
    const auto& thunks = plan->plan->thunks();
    const auto isOnHost = [](const auto& listed) { return listed.thunk->hostReason() != nullptr; };
    int64_t codeBytes = 0;
    for (uint32_t index = 0; index < flatbuffers::VectorLength(root.nativeCode()); ++index) {
      codeBytes += root.nativeCode()->Get(index)->bytes()->size();
    }
    const rlx::fb::OpenCache* cache = KeptCache::fieldsIn(*plan->plan);
    handOut({.format_version = plan->plan->header().formatVersion,
             .target = root.target() == rlx::fb::Target::Cpu ? "cpu" : "cuda",
             .compiler_version = root.compilerVersion()->c_str(),
             .model_hash = root.modelHash(),
             .input_count = plan->plan->inputCount(),
             .output_count = plan->plan->outputCount(),
             .metadata_count = root.metadata()->size(),
             .thunk_count = thunks.size(),
             .host_thunk_count = static_cast<size_t>(std::ranges::count_if(thunks, isOnHost)),
             .weight_bytes = std::ssize(plan->plan->weights()),
             .arena_bytes = root.arenaBytes(),
             .peak_live_bytes = root.peakLiveBytes(),
             .state_count = root.stateCount(),
             .endpoint_count = flatbuffers::VectorLength(root.endpoints()),
             .native_code_bytes = codeBytes,
             .native_arena_bytes = root.nativeArenaBytes(),
             .cache_count = cache != nullptr ? cache->tensors()->size() : 0},
            info);
  });
}

rlx_status rlx_plan_input(const rlx_plan* plan, size_t index, rlx_tensor_info* info) {
  return guarded([&] {
    requireBelow(index, given(plan, "plan").plan->inputCount());
    const rlx::fb::Input& input = entryOf(rootOf(plan).inputs(), index);
    const bool isOptional =
        input.defaultValue() != nullptr || input.unused() || input.presenceSymbol() >= 0;
    handOut({.name = input.name()->c_str(),
             .dtype = static_cast<rlx_dtype>(input.elementType()),
             .rank = plan->inputDims[index].size(),
             .dims = plan->inputDims[index].data(),
             .optional = isOptional ? 1 : 0},
            info);
  });
}

rlx_status rlx_plan_output(const rlx_plan* plan, size_t index, rlx_tensor_info* info) {
  return guarded([&] {
    requireBelow(index, given(plan, "plan").plan->outputCount());
    const rlx::fb::Output& output = entryOf(rootOf(plan).outputs(), index);
    handOut({.name = output.name()->c_str(),
             .dtype = static_cast<rlx_dtype>(outputType(output)),
             .rank = plan->outputDims[index].size(),
             .dims = plan->outputDims[index].data()},
            info);
  });
}

rlx_status rlx_plan_find_input(const rlx_plan* plan, const char* name, size_t* index) {
  return guarded([&] {
    refuseConstantInput(rootOf(plan), &given(name, "name"));
    given(index, "index") =
        indexOf(*rootOf(plan).inputs(), plan->plan->inputCount(), name, "input");
  });
}

rlx_status rlx_plan_find_output(const rlx_plan* plan, const char* name, size_t* index) {
  return guarded([&] {
    const auto& outputs = *rootOf(plan).outputs();
    given(index, "index") =
        indexOf(outputs, plan->plan->outputCount(), &given(name, "name"), "output");
  });
}

rlx_status rlx_plan_metadata(const rlx_plan* plan, size_t index, const char** key,
                             const char** value) {
  return guarded([&] {
    const rlx::fb::Metadata& entry = entryOf(rootOf(plan).metadata(), index);
    given(key, "key") = entry.key()->c_str();
    given(value, "value") = entry.value()->c_str();
  });
}

rlx_status rlx_plan_thunk(const rlx_plan* plan, size_t index, rlx_thunk_info* info) {
  return guarded([&] {
    const auto& thunks = given(plan, "plan").plan->thunks();
    requireBelow(index, thunks.size());
    const rlx::fb::Thunk& thunk = *thunks[index].thunk;
    const rlx::fb::Origin& origin = entryOf(rootOf(plan).origins(), thunk.origin());
    handOut({.kind = rlx::fb::EnumNameThunkKind(thunk.kind_type()),
             .node = origin.name()->c_str(),
             .op_type = origin.opType()->c_str(),
             .depth = thunks[index].depth,
             .host_reason = flatbuffers::GetCstring(thunk.hostReason()),
             .has_native_code = thunk.native() != nullptr ? 1 : 0,
             .interpreted_reason = flatbuffers::GetCstring(thunk.interpretedReason())},
            info);
  });
}
