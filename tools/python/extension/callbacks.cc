#include "tools/python/extension/callbacks.h"

#include <cxxabi.h>

#include <cstring>
#include <utility>

#include "tools/python/extension/arrays.h"
#include "tools/python/extension/text.h"

namespace rlx::python {
namespace {

/// Only Python's or NumPy's False counts, and not the 0 that a hook may pass on from `write`.
bool isFalse(nb::handle answer) {
  const bool isBool = nb::isinstance<nb::bool_>(answer) ||
                      nb::getattr(answer, "dtype", nb::none()).is(numpyType(RLX_BOOL));
  return isBool && !nb::bool_(answer);
}

/// rlxc/_arrays.py checks and converts what the function returns.
void computeResults(nb::handle function, const nb::str& name, const rlx_call& call) {
  nb::list inputs;
  for (size_t index = 0; index < call.input_count; ++index) {
    inputs.append(copyOf(call.inputs[index]));
  }
  nb::list expected;
  for (size_t index = 0; index < call.result_count; ++index) {
    const rlx_result& result = call.results[index];
    nb::list shape;
    for (size_t axis = 0; axis < result.rank; ++axis) shape.append(result.shape[axis]);
    expected.append(nb::make_tuple(numpyType(result.dtype), nb::tuple(shape)));
  }
  const nb::object arrays =
      nb::module_::import_("rlxc._arrays")
          .attr("call_function")(function, name, decoded(call.config), inputs, expected);
  for (size_t index = 0; index < call.result_count; ++index) {
    const rlx_result& result = call.results[index];
    const rlx_tensor tensor = tensorOf(arrays[index], result.dtype).value();
    if (const size_t bytes = bytesOf(tensor); bytes > 0) {
      std::memcpy(result.data, tensor.data, bytes);
    }
  }
}

}  // namespace

Callbacks::Callbacks(const Plan& plan, Cancellation& cancellation) : cancellation_(cancellation) {
  for (const rlx_endpoint_info& info : plan.endpoints()) {
    endpoints_.push_back({this, info, decoded(info.name)});
  }
}

std::vector<rlx_function> Callbacks::entriesFor(const nb::dict& functions) {
  std::vector<rlx_function> entries;
  for (Endpoint& endpoint : endpoints_) {
    if (endpoint.info.kind != RLX_CUSTOM_CALL || !functions.contains(endpoint.name)) continue;
    entries.push_back({.name = endpoint.info.name, .call = callFunction, .user = &endpoint});
  }
  return entries;
}

void Callbacks::connectHooks(Session& session) {
  for (Endpoint& endpoint : endpoints_) {
    if (endpoint.info.kind != RLX_HOOK) continue;
    const bool isOn = nb::borrow<nb::dict>(loan.hooks).contains(endpoint.name);
    rlx_session_set_hook(session.get(), endpoint.info.name, isOn ? callHook : nullptr, &endpoint);
  }
}

void Callbacks::rethrow() {
  if (raised_) std::rethrow_exception(std::exchange(raised_, nullptr));
}

template <typename Body>
bool Callbacks::attempt(const Body& body) {
  if (raised_) return false;
  loan.gil->withGil([&] {
    try {
      body();
    } catch (const abi::__forced_unwind&) {
      ReleasedGil::sleepForEver();
    } catch (...) {
      raised_ = std::current_exception();
    }
  });
  return !raised_;
}

int Callbacks::callHook(void* user, const char* /*name*/, const rlx_tensor* tensor) {
  const Endpoint& endpoint = *static_cast<Endpoint*>(user);
  Callbacks& owner = *endpoint.owner;
  bool stops = true;
  const bool returned =
      owner.attempt([&] { stops = isFalse(owner.loan.hooks[endpoint.name](copyOf(*tensor))); });
  // A model is free to ignore its hook's answer.
  if (!returned) owner.cancellation_.request();
  return stops ? 1 : 0;
}

const char* Callbacks::callFunction(void* user, const rlx_call* call) {
  const Endpoint& endpoint = *static_cast<Endpoint*>(user);
  Callbacks& owner = *endpoint.owner;
  const bool returned = owner.attempt(
      [&] { computeResults(owner.loan.functions[endpoint.name], endpoint.name, *call); });
  return returned ? nullptr : "it raised an exception";
}

}  // namespace rlx::python
