// The rlx runtime for C++17: owning handles over rlx.h, whose comments give the contracts. A call
// that fails throws rlx::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "rlx/host.h"
#include "rlx/rlx.h"

namespace rlx {

class Error : public std::runtime_error {
 public:
  Error(rlx_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  rlx_status status() const { return status_; }

 private:
  rlx_status status_;
};

/// The element type that T holds. Types that C++ lacks go through a plain rlx_tensor.
template <typename T>
constexpr rlx_dtype dtypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no element type holds this type");
  if constexpr (std::is_same_v<T, bool>) {
    return RLX_BOOL;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? RLX_FLOAT32 : RLX_FLOAT64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? RLX_INT8 : RLX_UINT8;
  } else if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? RLX_INT16 : RLX_UINT16;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? RLX_INT32 : RLX_UINT32;
  } else {
    return std::is_signed_v<T> ? RLX_INT64 : RLX_UINT64;
  }
}

namespace detail {

inline void check(rlx_status status) {
  if (status != RLX_OK) throw Error(status, rlx_last_error());
}

/// Fills a struct that starts with `struct_size`, through a function that takes it last.
template <typename Info, typename Function, typename... Arguments>
Info query(Function function, Arguments... arguments) {
  Info info = RLX_INIT(Info);
  check(function(arguments..., &info));
  return info;
}

}  // namespace detail

/// A session's output. It owns nothing, and is valid until the session is next prepared or run.
struct Output : rlx_tensor {
  /// The number of elements.
  size_t size() const {
    size_t count = 1;
    for (size_t axis = 0; axis < rank; ++axis) count *= static_cast<size_t>(shape[axis]);
    return count;
  }

  /// Throws unless the elements are of type T.
  template <typename T>
  const T* as() const {
    if (dtype != dtypeOf<T>()) {
      throw Error(RLX_INVALID_ARGUMENT, std::string("the output is ") + rlx_dtype_name(dtype) +
                                            ", not " + rlx_dtype_name(dtypeOf<T>()));
    }
    return static_cast<const T*>(data);
  }
};

/// Immutable. Copies share one mapping, and may be used from any thread.
class Plan {
 public:
  static Plan load(const std::string& path) {
    rlx_plan* plan = nullptr;
    detail::check(rlx_plan_load(path.c_str(), &plan));
    return Plan(plan);
  }

  /// The bytes must be aligned to 64, and outlive the plan and its sessions.
  static Plan fromMemory(const void* bytes, size_t size) {
    rlx_plan* plan = nullptr;
    detail::check(rlx_plan_from_memory(bytes, size, &plan));
    return Plan(plan);
  }

  void verifyWeights() const { detail::check(rlx_plan_verify_weights(get())); }

  rlx_plan_info info() const { return detail::query<rlx_plan_info>(rlx_plan_describe, get()); }
  rlx_tensor_info input(size_t index) const {
    return detail::query<rlx_tensor_info>(rlx_plan_input, get(), index);
  }
  rlx_tensor_info output(size_t index) const {
    return detail::query<rlx_tensor_info>(rlx_plan_output, get(), index);
  }
  rlx_thunk_info thunk(size_t index) const {
    return detail::query<rlx_thunk_info>(rlx_plan_thunk, get(), index);
  }

  std::vector<rlx_tensor_info> inputs() const { return list(&Plan::input, info().input_count); }
  std::vector<rlx_tensor_info> outputs() const { return list(&Plan::output, info().output_count); }
  std::vector<rlx_thunk_info> thunks() const { return list(&Plan::thunk, info().thunk_count); }

  rlx_endpoint_info endpoint(size_t index) const {
    return detail::query<rlx_endpoint_info>(rlx_plan_endpoint, get(), index);
  }
  std::vector<rlx_endpoint_info> endpoints() const {
    return list(&Plan::endpoint, info().endpoint_count);
  }

  size_t findInput(const std::string& name) const {
    size_t index = 0;
    detail::check(rlx_plan_find_input(get(), name.c_str(), &index));
    return index;
  }
  size_t findOutput(const std::string& name) const {
    size_t index = 0;
    detail::check(rlx_plan_find_output(get(), name.c_str(), &index));
    return index;
  }

  /// The ONNX model's keys and values, in its order.
  std::vector<std::pair<const char*, const char*>> metadata() const {
    std::vector<std::pair<const char*, const char*>> entries(info().metadata_count);
    for (size_t index = 0; index < entries.size(); ++index) {
      detail::check(rlx_plan_metadata(get(), index, &entries[index].first, &entries[index].second));
    }
    return entries;
  }

  const rlx_plan* get() const { return handle_.get(); }

 private:
  explicit Plan(rlx_plan* plan) : handle_(plan, rlx_plan_destroy) {}

  template <typename Info>
  std::vector<Info> list(Info (Plan::*describe)(size_t) const, size_t count) const {
    std::vector<Info> entries(count);
    for (size_t index = 0; index < count; ++index) entries[index] = (this->*describe)(index);
    return entries;
  }

  std::shared_ptr<rlx_plan> handle_;
};

/// Threads for several sessions to share. Copies are the same pool.
class Pool {
 public:
  explicit Pool(int threads = 0, int spinMicroseconds = -1) {
    rlx_pool* pool = nullptr;
    detail::check(rlx_pool_create(threads, spinMicroseconds, &pool));
    handle_.reset(pool, rlx_pool_destroy);
  }

  rlx_pool* get() const { return handle_.get(); }

 private:
  std::shared_ptr<rlx_pool> handle_;
};

/// The fields of rlx_session_options.
struct SessionOptions {
  int threads = 0;
  const Pool* pool = nullptr;
  uint64_t seed = 0;
  void* arena = nullptr;
  size_t arenaSize = 0;
  int device = 0;
  void* stream = nullptr;
  bool outputsOnDevice = false;
  std::vector<rlx_function> functions = {};
  std::vector<const char*> plugins = {};
};

/// Belongs to one thread at a time, but for cancel(). It can be moved, not copied.
class Session {
 public:
  explicit Session(Plan plan, const SessionOptions& options = {}) : plan_(std::move(plan)) {
    rlx_session_options fields = RLX_INIT(rlx_session_options);
    fields.threads = options.threads;
    fields.pool = options.pool != nullptr ? options.pool->get() : nullptr;
    fields.seed = options.seed;
    fields.arena = options.arena;
    fields.arena_size = options.arenaSize;
    fields.device = options.device;
    fields.stream = options.stream;
    fields.outputs_on_device = options.outputsOnDevice ? 1 : 0;
    fields.functions = options.functions.data();
    fields.function_count = options.functions.size();
    fields.plugins = options.plugins.data();
    fields.plugin_count = options.plugins.size();
    rlx_session* session = nullptr;
    detail::check(rlx_session_create(plan_.get(), &fields, &session));
    handle_.reset(session);
  }

  /// The data is not copied: every later run reads it where it lies.
  void setInput(size_t index, const rlx_tensor& tensor) {
    detail::check(rlx_session_set_input(get(), index, &tensor));
  }
  void setInput(const std::string& name, const rlx_tensor& tensor) {
    setInput(plan_.findInput(name), tensor);
  }
  /// `input` is an index or a name; `shape` is a braced list or a contiguous container of int64_t.
  template <typename Key, typename T, typename Extents = std::initializer_list<int64_t>>
  void setInput(const Key& input, const T* data, const Extents& shape) {
    setInput(input, rlx_tensor{dtypeOf<T>(), std::size(shape), std::data(shape), data});
  }
  void unsetInput(size_t index) { detail::check(rlx_session_set_input(get(), index, nullptr)); }

  void setOutput(size_t index, void* data, size_t capacityBytes) {
    detail::check(rlx_session_set_output(get(), index, data, capacityBytes));
  }
  void setOutput(const std::string& name, void* data, size_t capacityBytes) {
    setOutput(plan_.findOutput(name), data, capacityBytes);
  }

  void prepare() { detail::check(rlx_session_prepare(get())); }
  void run() { detail::check(rlx_session_run(get())); }
  void enqueue() { detail::check(rlx_session_enqueue(get())); }
  void wait() { detail::check(rlx_session_wait(get())); }

  Output output(size_t index) const {
    Output result = {};
    detail::check(rlx_session_output(get(), index, &result));
    return result;
  }
  Output output(const std::string& name) const { return output(plan_.findOutput(name)); }

  void resetState() { rlx_session_reset_state(get()); }
  std::vector<std::byte> saveState() const {
    size_t size = 0;
    detail::check(rlx_session_save_state(get(), nullptr, 0, &size));
    std::vector<std::byte> saved(size);
    detail::check(rlx_session_save_state(get(), saved.data(), saved.size(), &size));
    return saved;
  }
  void restoreState(const void* bytes, size_t size) {
    detail::check(rlx_session_restore_state(get(), bytes, size));
  }

  /// A null `name` stands for every hook.
  void setHook(const char* name, rlx_hook hook, void* user) {
    detail::check(rlx_session_set_hook(get(), name, hook, user));
  }

  void setSeed(uint64_t seed) { rlx_session_set_seed(get(), seed); }
  void setTimeout(double seconds) { rlx_session_set_timeout(get(), seconds); }
  void cancel() { rlx_session_cancel(get()); }
  void setProfiler(rlx_profiler profiler, void* user) {
    rlx_session_set_profiler(get(), profiler, user);
  }

  rlx_session_stats stats() const {
    return detail::query<rlx_session_stats>(rlx_session_describe, get());
  }
  const Plan& plan() const { return plan_; }
  rlx_session* get() const { return handle_.get(); }

 private:
  struct Destroy {
    void operator()(rlx_session* session) const { rlx_session_destroy(session); }
  };

  Plan plan_;
  std::unique_ptr<rlx_session, Destroy> handle_;
};

}  // namespace rlx
