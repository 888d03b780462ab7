// The rlx runtime for C++17: owning handles over rlx.h, whose comments give the contracts. A call
// that fails throws rlx::Error.
#pragma once

#include <atomic>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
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

template <>
constexpr rlx_dtype dtypeOf<rlx_string>() {
  return RLX_STRING;
}

template <>
constexpr rlx_dtype dtypeOf<std::complex<float>>() {
  return RLX_COMPLEX64;
}

template <>
constexpr rlx_dtype dtypeOf<std::complex<double>>() {
  return RLX_COMPLEX128;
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

/// rlx_tensor or rlx_result, with checked access to its elements. It owns nothing.
template <typename Array>
struct View : Array {
  /// The number of elements.
  size_t size() const {
    size_t count = 1;
    for (size_t axis = 0; axis < this->rank; ++axis) {
      count *= static_cast<size_t>(this->shape[axis]);
    }
    return count;
  }

  /// Throws unless the elements are of type T. Only a result's can be written.
  template <typename T>
  auto* as() const {
    if (this->dtype != dtypeOf<T>()) {
      throw Error(RLX_INVALID_ARGUMENT, std::string("the array is ") + rlx_dtype_name(this->dtype) +
                                            ", not " + rlx_dtype_name(dtypeOf<T>()));
    }
    using Element = std::conditional_t<std::is_same_v<Array, rlx_result>, T, const T>;
    return static_cast<Element*>(this->data);
  }
};

}  // namespace detail

using TensorView = detail::View<rlx_tensor>;
/// An array for a custom call to fill.
using ResultView = detail::View<rlx_result>;
/// A session's output, valid until the session is next prepared or run.
using Output = TensorView;

/// What a custom call is given. It is valid during the call.
class Call {
 public:
  explicit Call(const rlx_call& call) : call_(&call) {}

  std::string_view config() const { return {call_->config, call_->config_size}; }
  size_t inputCount() const { return call_->input_count; }
  size_t resultCount() const { return call_->result_count; }
  TensorView input(size_t index) const { return {at(call_->inputs, inputCount(), index)}; }
  ResultView result(size_t index) const { return {at(call_->results, resultCount(), index)}; }
  /// The cudaStream_t to work on, or null where the arrays are in the host's memory.
  void* stream() const { return call_->stream; }

 private:
  template <typename Array>
  static Array at(const Array* arrays, size_t count, size_t index) {
    if (index < count) return arrays[index];
    throw Error(RLX_INVALID_ARGUMENT, "the call has no array " + std::to_string(index) +
                                          " of that kind: it has " + std::to_string(count));
  }

  const rlx_call* call_;
};

/// What `function` throws fails the run, and comes out of Session::run.
struct CustomCall {
  std::string name;
  std::function<void(const Call&)> function;
  bool onDevice = false;
};

/// A hook's answer to the model.
enum class HookResult : uint8_t { GoOn, Stop };
/// The tensor is valid during the call. What it throws fails the run, and comes out of
/// Session::run.
using Hook = std::function<HookResult(std::string_view name, const TensorView& tensor)>;

namespace detail {

/// A session's C++ functions, behind the C ones that the library calls. No exception may cross the
/// library, so the one that ends a run waits here.
class Callbacks {
 public:
  /// The result refers to this object.
  rlx_function add(const CustomCall& call) {
    if (!call.function) {
      throw Error(RLX_INVALID_ARGUMENT, "the custom call \"" + call.name + "\" has no function");
    }
    Entry& entry = *calls_.emplace_back(std::make_unique<Entry>(Entry{call, this}));
    return {entry.call.name.c_str(), &invokeCall, &entry, call.onDevice ? 1 : 0};
  }

  void setHook(rlx_session* session, const std::string& name, Hook hook) {
    check(rlx_session_set_hook(session, name.c_str(), hook ? &invokeHook : nullptr, this));
    session_ = session;
    hooks_[name] = std::move(hook);
  }

  /// Throws what a function threw during the call that gave `status`, or else the call's own error.
  void finish(rlx_status status) {
    if (status == RLX_OK) return;
    // A call that was refused, since the session was busy, leaves the exception to its own thread.
    if (thrower_ == std::this_thread::get_id()) {
      const std::exception_ptr thrown = std::exchange(thrown_, nullptr);
      thrower_ = std::thread::id();
      std::rethrow_exception(thrown);
    }
    check(status);
  }

 private:
  struct Entry {
    CustomCall call;
    Callbacks* owner;
  };

  void keepException() noexcept {
    thrown_ = std::current_exception();
    thrower_ = std::this_thread::get_id();
  }

  static const char* invokeCall(void* user, const rlx_call* call) noexcept {
    const Entry& entry = *static_cast<const Entry*>(user);
    try {
      entry.call.function(Call(*call));
      return nullptr;
    } catch (...) {
      entry.owner->keepException();
      return "it threw an exception";
    }
  }

  static int invokeHook(void* user, const char* name, const rlx_tensor* tensor) noexcept {
    Callbacks& self = *static_cast<Callbacks*>(user);
    try {
      const Hook& hook = self.hooks_.find(name)->second;
      return hook(name, TensorView{*tensor}) == HookResult::Stop ? 1 : 0;
    } catch (...) {
      self.keepException();
      rlx_session_cancel(self.session_);
      return 1;
    }
  }

  std::vector<std::unique_ptr<Entry>> calls_;
  std::map<std::string, Hook, std::less<>> hooks_;
  rlx_session* session_ = nullptr;
  std::exception_ptr thrown_;
  std::atomic<std::thread::id> thrower_{std::thread::id()};
};

}  // namespace detail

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

/// The fields of rlx_session_options, and custom calls that are written in C++.
struct SessionOptions {
  int threads = 0;
  const Pool* pool = nullptr;
  std::optional<uint64_t> seed = {};  ///< Absent: one from the system.
  void* arena = nullptr;
  size_t arenaSize = 0;
  int device = 0;
  void* stream = nullptr;
  bool outputsOnDevice = false;
  std::vector<rlx_function> functions = {};
  std::vector<const char*> plugins = {};
  std::vector<CustomCall> customCalls = {};
  bool verifyWeights = true;
  rlx_native_policy nativeCode = RLX_NATIVE_IF_EXECUTABLE;
};

/// Serves one call at a time, but for cancel() and the streams. It can be moved, not copied.
class Session {
 public:
  explicit Session(Plan plan, const SessionOptions& options = {}) : plan_(std::move(plan)) {
    std::vector<rlx_function> functions = options.functions;
    for (const CustomCall& call : options.customCalls) functions.push_back(callbacks_->add(call));
    rlx_session_options fields = RLX_INIT(rlx_session_options);
    fields.threads = options.threads;
    fields.pool = options.pool != nullptr ? options.pool->get() : nullptr;
    fields.seed = options.seed.value_or(0);
    fields.has_seed = options.seed ? 1 : 0;
    fields.skip_weight_verification = options.verifyWeights ? 0 : 1;
    fields.native_code = options.nativeCode;
    fields.arena = options.arena;
    fields.arena_size = options.arenaSize;
    fields.device = options.device;
    fields.stream = options.stream;
    fields.outputs_on_device = options.outputsOnDevice ? 1 : 0;
    fields.functions = functions.data();
    fields.function_count = functions.size();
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
  void unsetInput(const std::string& name) { unsetInput(plan_.findInput(name)); }

  void setOutput(size_t index, void* data, size_t capacityBytes) {
    detail::check(rlx_session_set_output(get(), index, data, capacityBytes));
  }
  void setOutput(const std::string& name, void* data, size_t capacityBytes) {
    setOutput(plan_.findOutput(name), data, capacityBytes);
  }

  void prepare() { detail::check(rlx_session_prepare(get())); }
  void run() { callbacks_->finish(rlx_session_run(get())); }
  void enqueue() { callbacks_->finish(rlx_session_enqueue(get())); }
  void wait() { callbacks_->finish(rlx_session_wait(get())); }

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
  void restoreState(const std::vector<std::byte>& saved) {
    restoreState(saved.data(), saved.size());
  }

  /// An empty `hook` turns it off. It must not be replaced while it is being called.
  void setHook(const std::string& name, Hook hook) {
    callbacks_->setHook(get(), name, std::move(hook));
  }
  /// The C form, in which a null `name` stands for every hook.
  void setHook(const char* name, rlx_hook hook, void* user) {
    detail::check(rlx_session_set_hook(get(), name, hook, user));
  }

  /// False if the run ended while this waited for room. A negative timeout means no limit.
  bool push(const std::string& name, const rlx_tensor& chunk, double timeoutSeconds = -1) {
    return isStreaming(rlx_session_push(get(), name.c_str(), &chunk, timeoutSeconds));
  }
  template <typename T, typename Extents = std::initializer_list<int64_t>>
  bool push(const std::string& name, const T* data, const Extents& shape,
            double timeoutSeconds = -1) {
    const rlx_tensor chunk = {dtypeOf<T>(), std::size(shape), std::data(shape), data};
    return push(name, chunk, timeoutSeconds);
  }
  void close(const std::string& name) { detail::check(rlx_session_close(get(), name.c_str())); }
  /// Nothing, once, after a run's last chunk. A chunk is valid until the next pop of its stream.
  std::optional<TensorView> pop(const std::string& name, double timeoutSeconds = -1) {
    TensorView chunk = {};
    if (isStreaming(rlx_session_pop(get(), name.c_str(), &chunk, timeoutSeconds))) return chunk;
    return std::nullopt;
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

  static bool isStreaming(rlx_status status) {
    if (status == RLX_END_OF_STREAM) return false;
    detail::check(status);
    return true;
  }

  Plan plan_;
  std::unique_ptr<detail::Callbacks> callbacks_ = std::make_unique<detail::Callbacks>();
  std::unique_ptr<rlx_session, Destroy> handle_;
};

}  // namespace rlx
