// The thunks that call the application.
#include <cstring>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/device/staged.h"
#include "runtime/plan/plan.h"
#include "runtime/session/endpoints.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

/// As rlx_tensor or rlx_result. Its shape points into `operand`.
template <typename Array = rlx_tensor>
Array arrayOf(const BoundOperand& operand) {
  return {static_cast<rlx_dtype>(operand.type), static_cast<size_t>(operand.rank),
          operand.shape.data(), operand.address.get()};
}

Address bindFlag(Binder& binder, const fb::Operand* operand) {
  const BoundOperand flag = binder.output(operand);
  require(flag.type == ElementType::Bool && flag.count == 1, "one bool");
  return flag.address;
}

const Endpoint& endpointOf(const fb::CustomCall& fields, const Loader& loader) {
  return loader.executor.endpoints->at(fields.endpoint(), fb::EndpointKind::CustomCall);
}

/// The function that takes the memory in which the thunk being made will find its operands.
const rlx_function& functionFor(const Endpoint& endpoint, const Executor& executor) {
  if (executor.buffers.device() != nullptr) return endpoint.deviceFunction;
  if (endpoint.hostFunction.call != nullptr) return endpoint.hostFunction;
  const bool isCpuPlan = executor.plan.root().target() == fb::Target::Cpu;
  fail(RLX_UNAVAILABLE,
       "the function \"%s\" takes a device's memory, but %s\n"
       "  compile the model %s, or also register a function of that name without on_device",
       endpoint.name(), isCpuPlan ? "the plan is for the CPU" : "its loop runs on the host",
       isCpuPlan ? "with --target cuda" : "without --scan-on host");
}

/// Never recorded: the function is promised a call each time, and may do more than enqueue work.
class CustomCallThunk final : public Thunk {
 public:
  CustomCallThunk(const fb::CustomCall& fields, const Loader& loader)
      : fields_(fields),
        endpoint_(endpointOf(fields, loader)),
        function_(functionFor(endpoint_, loader.executor)),
        operands_(fields.inputs()->size() + fields.outputs()->size()),
        inputs_(fields.inputs()->size()),
        results_(fields.outputs()->size()) {}

  void bind(Binder& binder) override {
    auto next = operands_.begin();
    for (const fb::Operand* input : *fields_.inputs()) *next++ = binder.denseInput(input);
    for (const fb::Operand* output : *fields_.outputs()) *next++ = binder.denseOutput(output);
  }

  void run(Executor& executor) override {
    executor.requirePlanUnchanged();
    auto next = operands_.begin();
    for (rlx_tensor& input : inputs_) input = arrayOf(*next++);
    for (rlx_result& result : results_) result = arrayOf<rlx_result>(*next++);
    const rlx_call call{.struct_size = sizeof call,
                        .config = fields_.config()->c_str(),
                        .config_size = fields_.config()->size(),
                        .inputs = inputs_.data(),
                        .input_count = inputs_.size(),
                        .results = results_.data(),
                        .result_count = results_.size(),
                        .stream = executor.buffers.device() != nullptr ? executor.stream : nullptr};
    if (const char* problem = function_.call(function_.user, &call)) {
      fail(RLX_RUN_FAILED, "the function \"%s\" failed: %s", endpoint_.name(), problem);
    }
  }

 private:
  const fb::CustomCall& fields_;
  const Endpoint& endpoint_;
  const rlx_function& function_;
  std::vector<BoundOperand> operands_;
  std::vector<rlx_tensor> inputs_;
  std::vector<rlx_result> results_;
};

class HookThunk final : public Thunk {
 public:
  HookThunk(const fb::Hook& fields, const Loader& loader)
      : fields_(fields),
        endpoint_(loader.executor.endpoints->at(fields.endpoint(), fb::EndpointKind::Hook)) {}

  void bind(Binder& binder) override {
    value_ = binder.denseInput(fields_.value());
    goesOn_ = bindFlag(binder, fields_.goesOn());
  }

  void run(Executor& executor) override {
    if (endpoint_.hook != nullptr) executor.requirePlanUnchanged();
    const rlx_tensor tensor = arrayOf(value_);
    *goesOn_.get<bool>() = endpoint_.hook == nullptr ||
                           endpoint_.hook(endpoint_.hookUser, endpoint_.name(), &tensor) == 0;
  }

 private:
  const fb::Hook& fields_;
  const Endpoint& endpoint_;
  BoundOperand value_;
  Address goesOn_;
};

/// A Hook among a device's thunks. It goes to the host only while there is a callback to show its
/// tensor to, so an idle one keeps neither a graph nor a loop off the device.
class DeviceHookThunk final : public Thunk {
 public:
  DeviceHookThunk(const fb::Thunk& thunk, Loader& loader)
      : fields_(*thunk.kind_as_Hook()),
        endpoint_(loader.executor.endpoints->at(fields_.endpoint(), fb::EndpointKind::Hook)),
        staged_(makeStagedThunk(thunk, loader)) {}

  void bind(Binder& binder) override {
    staged_->bind(binder);
    goesOn_ = bindFlag(binder, fields_.goesOn());
  }

  void run(Executor& executor) override {
    if (endpoint_.hook != nullptr) return staged_->run(executor);
    constexpr bool kGoesOn = true;
    executor.buffers.device()->store(goesOn_.get(), &kGoesOn, sizeof kGoesOn);
  }

  bool isRecordable() const override { return endpoint_.hook == nullptr; }

 private:
  const fb::Hook& fields_;
  const Endpoint& endpoint_;
  std::unique_ptr<Thunk> staged_;
  Address goesOn_;
};

class InfeedThunk final : public Thunk {
 public:
  InfeedThunk(const fb::Infeed& fields, const Loader& loader)
      : fields_(fields),
        endpoint_(loader.executor.endpoints->at(fields.endpoint(), fb::EndpointKind::Infeed)) {}

  void bind(Binder& binder) override {
    chunk_ = binder.denseOutput(fields_.chunk());
    require(endpoint_.fits(arrayOf(chunk_)), "the stream's type of chunk");
    isPresent_ = bindFlag(binder, fields_.isPresent());
  }

  void run(Executor& executor) override {
    const bool isPresent = endpoint_.queue->receive(chunk_.address.get(), executor.supervisor);
    if (!isPresent) std::memset(chunk_.address.get(), 0, chunk_.bytes());
    *isPresent_.get<bool>() = isPresent;
  }

 private:
  const fb::Infeed& fields_;
  const Endpoint& endpoint_;
  BoundOperand chunk_;
  Address isPresent_;
};

class OutfeedThunk final : public Thunk {
 public:
  OutfeedThunk(const fb::Outfeed& fields, const Loader& loader)
      : fields_(fields),
        endpoint_(loader.executor.endpoints->at(fields.endpoint(), fb::EndpointKind::Outfeed)) {}

  void bind(Binder& binder) override { chunk_ = binder.denseInput(fields_.chunk()); }

  void run(Executor& executor) override {
    executor.requirePlanUnchanged();
    endpoint_.queue->send(arrayOf(chunk_), chunk_.bytes(), executor.supervisor);
  }

 private:
  const fb::Outfeed& fields_;
  const Endpoint& endpoint_;
  BoundOperand chunk_;
};

}  // namespace

std::unique_ptr<Thunk> makeDeviceCallThunk(const fb::Thunk& thunk, Loader& loader) {
  if (thunk.kind_as_Hook() != nullptr) return std::make_unique<DeviceHookThunk>(thunk, loader);
  const fb::CustomCall* call = thunk.kind_as_CustomCall();
  if (call == nullptr) return nullptr;
  if (endpointOf(*call, loader).deviceFunction.call == nullptr) {
    return makeStagedThunk(thunk, loader);
  }
  return std::make_unique<CustomCallThunk>(*call, loader);
}

std::unique_ptr<Thunk> makeHostThunk(const fb::Thunk& thunk, Loader& loader) {
  switch (thunk.kind_type()) {
    case fb::ThunkKind::CustomCall:
      return std::make_unique<CustomCallThunk>(*thunk.kind_as_CustomCall(), loader);
    case fb::ThunkKind::Hook: return std::make_unique<HookThunk>(*thunk.kind_as_Hook(), loader);
    case fb::ThunkKind::Infeed:
      return std::make_unique<InfeedThunk>(*thunk.kind_as_Infeed(), loader);
    case fb::ThunkKind::Outfeed:
      return std::make_unique<OutfeedThunk>(*thunk.kind_as_Outfeed(), loader);
    default: return nullptr;
  }
}

}  // namespace rlx::runtime
