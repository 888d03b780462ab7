#include "tools/python/extension/session.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "tools/python/extension/gil.h"
#include "tools/python/extension/text.h"

namespace rlx::python {
namespace {

/// Up to here, copying an output from the arena is quicker than placing it elsewhere.
constexpr size_t kMostBytesCopied = 16384;

nb::object helper(const char* name) {
  return nb::module_::import_("rlxc._arrays").attr(name);
}

void check(rlx_status status) {
  if (status != RLX_OK) throw Error(status, rlx_last_error());
}

void raisePendingSignal() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Waits in slices, without the GIL, and lets Ctrl-C in between them. `wait` takes a time limit.
template <typename Wait>
rlx_status waitInterruptibly(double timeoutSeconds, const Wait& wait) {
  constexpr double kSliceSeconds = 0.05;
  for (double left = timeoutSeconds;; left -= kSliceSeconds) {
    rlx_status status = RLX_OK;
    {
      const ReleasedGil released;
      status = wait(std::clamp(left, 0.0, kSliceSeconds));
    }
    if (status != RLX_TIMED_OUT || left <= kSliceSeconds) return status;
    raisePendingSignal();
  }
}

}  // namespace

PythonSession::PythonSession(const MappedPlan& plan, const Threads& threads, double timeoutSeconds,
                             int device, bool verifiesWeights, const nb::dict& functions,
                             const std::vector<std::string>& plugins, int nativePolicy,
                             const nb::tuple& stream)
    : plan_(plan),
      stream_(nb::cast<uintptr_t>(stream[0])),
      streamOwner_(stream[1]),
      callbacks_(plan.plan(), cancellation_),
      inputs_(plan.inputs().tensors.size()),
      mayKnowShapesEarly_(!plan.isForDevice()) {
  SessionOptions options{
      .pool = threads.pool.get(), .device = device, .verifyWeights = verifiesWeights};
  options.nativeCode = static_cast<rlx_native_policy>(nativePolicy);
  options.stream = std::bit_cast<void*>(stream_);
  options.functions = callbacks_.entriesFor(functions);
  for (const std::string& path : plugins) options.plugins.push_back(path.c_str());
  {
    const ReleasedGil released;
    session_.reset(new Session(plan.plan(), options));
  }
  session_->setTimeout(timeoutSeconds);
  cancellation_.session = session_->get();
}

nb::object PythonSession::tryRun(nb::handle inputs, nb::handle outputs, nb::handle targets,
                                 nb::handle hooks, nb::handle functions) {
  if (std::exchange(isRunning_, true)) return nb::none();
  const auto end = [](PythonSession* self) { self->endRun(); };
  const std::unique_ptr<PythonSession, decltype(end)> ending(this);
  callbacks_.loan = {.hooks = hooks, .functions = functions};
  setInputs(inputs);
  chooseResults(outputs);
  if (!targets.is_none())
    offerTargets(nb::borrow<nb::dict>(helper("as_dictionary")(targets, "into")));
  callbacks_.connectHooks(*session_);
  if (nextSeed_) session_->setSeed(*std::exchange(nextSeed_, std::nullopt));
  execute();
  requireTargetsFit();
  return collectResults();
}

void PythonSession::setInputs(nb::handle inputs) {
  // Converting an array runs Python code, during which the caller's dictionary might change.
  const nb::dict given = PyDict_CheckExact(inputs.ptr())
                             ? nb::steal<nb::dict>(PyDict_Copy(inputs.ptr()))
                             : nb::borrow<nb::dict>(helper("as_dictionary")(inputs));
  if (!given.is_valid()) throw nb::python_error();
  for (const auto [name, value] : given) {
    const size_t index = plan_.inputIndex(name);
    const rlx_dtype dtype = plan_.inputs().tensors[index].dtype;
    Input& input = inputs_[index];
    input.array = nb::borrow(value);
    const auto describe = [&] {
      return dtype == RLX_STRING ? input.strings.tensorOf(input.array)
                                 : tensorOf(input.array, dtype);
    };
    std::optional<rlx_tensor> tensor = describe();
    if (!tensor) {
      input.array = helper("as_input")(value, name, numpyType(dtype), plan_.isForDevice(), stream_);
      tensor = describe().value();
    }
    session_->setInput(index, *tensor);
    input.isSet = true;
  }
  // Unsetting makes the session bind again, so it is done only where something changes.
  for (size_t index = 0; index < inputs_.size(); ++index) {
    Input& input = inputs_[index];
    if (!input.array.is_valid() && std::exchange(input.isSet, false)) session_->unsetInput(index);
  }
}

void PythonSession::chooseResults(nb::handle outputs) {
  if (outputs.is_none()) {
    for (size_t index = 0; index < plan_.outputs().names.size(); ++index) {
      results_.push_back({index});
    }
    return;
  }
  if (nb::isinstance<nb::str>(outputs)) throw nb::type_error("outputs must be a list of names");
  for (const nb::handle name : outputs) resultAt(plan_.outputIndex(name));
}

PythonSession::Result& PythonSession::resultAt(size_t index) {
  const auto found = std::ranges::find(results_, index, &Result::index);
  return found != results_.end() ? *found : results_.emplace_back(index);
}

void PythonSession::offerTargets(const nb::dict& targets) {
  for (const auto [name, value] : targets) {
    const size_t index = plan_.outputIndex(name);
    const rlx_dtype dtype = plan_.outputs().tensors[index].dtype;
    const nb::object view =
        helper("as_target")(value, name, numpyType(dtype), plan_.isForDevice(), stream_);
    const rlx_tensor tensor = tensorOf(view, dtype).value();
    resultAt(index).target = {nb::borrow(value), view, {tensor.shape, tensor.shape + tensor.rank}};
    session_->setOutput(index, const_cast<void*>(tensor.data), bytesOf(tensor));
  }
  // Where shapes are known beforehand, a misfit then changes neither an array nor the state.
  rlx_status status = RLX_OK;
  {
    const ReleasedGil released;
    status = rlx_session_prepare(session_->get());
  }
  if (status == RLX_OK) requireTargetsFit();
}

void PythonSession::requireTargetsFit() const {
  for (const Result& result : results_) {
    rlx_tensor tensor = {};
    if (!result.target || rlx_session_output(session_->get(), result.index, &tensor) != RLX_OK) {
      continue;
    }
    const std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.rank);
    if (shape != result.target->shape) {
      helper("refuse_target")(plan_.outputs().names[result.index], result.target->shape, shape);
    }
  }
}

/// Has large outputs written straight into what will be their arrays. It needs no GIL.
void PythonSession::offerBlocks() {
  // The run that follows meets the same failure, and also tells the streams of it.
  if (!mayKnowShapesEarly_ || rlx_session_prepare(session_->get()) != RLX_OK) return;
  for (Result& result : results_) {
    rlx_tensor tensor = {};
    mayKnowShapesEarly_ = rlx_session_output(session_->get(), result.index, &tensor) == RLX_OK;
    if (!mayKnowShapesEarly_) return;
    const size_t bytes = bytesOf(tensor);
    if (result.target || bytes <= kMostBytesCopied || tensor.dtype == RLX_STRING) continue;
    result.block = newBlock(bytes);
    session_->setOutput(result.index, result.block.get(), bytes);
  }
}

void PythonSession::execute() {
  if (isCancellationStale_) discardCancellation();
  rlx_status status = RLX_OK;
  {
    const InterruptScope interrupts(cancellation_);
    ReleasedGil released;
    callbacks_.loan.gil = &released;
    offerBlocks();
    status = rlx_session_run(session_->get());
  }
  if (status == RLX_CANCELLED && cancellation_.requests > 0) --cancellation_.requests;
  callbacks_.rethrow();
  if (status == RLX_OK) return;
  const std::string message = rlx_last_error();
  raisePendingSignal();
  throw Error(status, message);
}

/// A cancellation that came too late for its run would fail the next one. A run that is cancelled
/// from the start uses it up, and does nothing else, provided that its inputs are valid.
void PythonSession::discardCancellation() {
  session_->cancel();
  isCancellationStale_ = rlx_session_run(session_->get()) != RLX_CANCELLED;
  if (cancellation_.requests > 0) session_->cancel();
}

nb::dict PythonSession::collectResults() {
  nb::dict arrays;
  for (Result& result : results_) {
    const rlx_tensor tensor = session_->output(result.index);
    const nb::str& name = plan_.outputs().names[result.index];
    if (result.target) {
      arrays[name] = result.target->given;
    } else if (result.block) {
      session_->setOutput(result.index, nullptr, 0);
      arrays[name] = arrayOwning(std::move(result.block), tensor);
    } else {
      arrays[name] = copyOf(tensor);
    }
  }
  return arrays;
}

void PythonSession::endRun() {
  for (const Result& result : results_) {
    if (result.block || result.target)
      rlx_session_set_output(session_->get(), result.index, nullptr, 0);
  }
  results_.clear();
  // This may run Python code, and so let another thread cancel.
  for (Input& input : inputs_) input.array.reset();
  if (cancellation_.requests.exchange(0) > 0) discardCancellation();
  isRunning_ = false;
}

bool PythonSession::cancel(nb::handle hooks) {
  if (!isRunning_ || !(hooks.is_none() || hooks.is(callbacks_.loan.hooks))) return false;
  cancellation_.request();
  return true;
}

void PythonSession::requireIdle() const {
  if (isRunning_) throw Error(RLX_INVALID_ARGUMENT, "the state can't be changed during a run");
}

void PythonSession::resetState() {
  requireIdle();
  session_->resetState();
}

nb::bytes PythonSession::saveState() const {
  const std::vector<std::byte> saved = session_->saveState();
  return nb::bytes(saved.data(), saved.size());
}

void PythonSession::restoreState(const nb::bytes& saved) {
  requireIdle();
  session_->restoreState(saved.data(), saved.size());
}

bool PythonSession::push(nb::handle name, nb::handle chunk, double timeoutSeconds) {
  const std::string stream = encoded(name);
  const std::optional<rlx_dtype> dtype = elementTypeOf(chunk);
  if (!dtype) throw Error(RLX_INVALID_ARGUMENT, "no stream takes the chunk's element type");
  const rlx_tensor tensor = tensorOf(chunk, *dtype).value();
  const rlx_status status = waitInterruptibly(timeoutSeconds, [&](double seconds) {
    return rlx_session_push(session_->get(), stream.c_str(), &tensor, seconds);
  });
  if (status == RLX_END_OF_STREAM) return false;
  check(status);
  return true;
}

void PythonSession::close(nb::handle name) {
  check(rlx_session_close(session_->get(), encoded(name).c_str()));
}

nb::object PythonSession::pop(nb::handle name, double timeoutSeconds) {
  const std::string stream = encoded(name);
  rlx_tensor chunk = {};
  const rlx_status status = waitInterruptibly(timeoutSeconds, [&](double seconds) {
    return rlx_session_pop(session_->get(), stream.c_str(), &chunk, seconds);
  });
  if (status == RLX_END_OF_STREAM) return nb::none();
  check(status);
  return copyOf(chunk);
}

}  // namespace rlx::python
