#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rlx/rlx.hpp"
#include "tools/python/extension/arrays.h"
#include "tools/python/extension/callbacks.h"
#include "tools/python/extension/interrupt.h"
#include "tools/python/extension/plan.h"

namespace rlx::python {

/// Leaves an object alone in a forked child, which has neither its threads nor its device.
struct DeleteInOwnProcess {
  pid_t owner = getpid();

  template <typename T>
  void operator()(T* object) const {
    if (getpid() == owner) delete object;
  }
};

struct Threads {
  explicit Threads(int count) : pool(new Pool(count)) {}

  std::unique_ptr<Pool, DeleteInOwnProcess> pool;
};

/// A session for Python, whose GIL guards every field. rlxc/_native.pyi states the contracts.
class PythonSession {
 public:
  PythonSession(const MappedPlan& plan, const Threads& threads, double timeoutSeconds, int device,
                bool verifiesWeights, const nb::dict& functions,
                const std::vector<std::string>& plugins, int nativePolicy, const nb::tuple& stream);

  nb::object tryRun(nb::handle inputs, nb::handle outputs, nb::handle targets, nb::handle hooks,
                    nb::handle functions);
  bool cancel(nb::handle hooks);
  void cancelNext() { session_->cancel(); }
  rlx_session* handle() const { return session_->get(); }
  rlx_native_state nativeState() const { return session_->stats().native_code; }
  void setSeed(uint64_t seed) { nextSeed_ = seed; }

  void resetState();
  nb::bytes saveState() const;
  void restoreState(const nb::bytes& saved);

  bool push(nb::handle name, nb::handle chunk, double timeoutSeconds);
  void close(nb::handle name);
  nb::object pop(nb::handle name, double timeoutSeconds);

 private:
  struct Input {
    nb::object array;    ///< Held during a run.
    bool isSet = false;  ///< In the session, perhaps by an earlier run.
    EncodedStrings strings;
  };
  /// An array of the caller's that an output is written to.
  struct Target {
    nb::object given;
    nb::object view;
    std::vector<int64_t> shape;
  };
  struct Result {
    size_t index;
    Block block;  ///< Where the run writes it, unless that is the arena or a target.
    std::optional<Target> target;
  };

  void setInputs(nb::handle inputs);
  void chooseResults(nb::handle outputs);
  Result& resultAt(size_t index);
  void offerTargets(const nb::dict& targets);
  void requireTargetsFit() const;
  void offerBlocks();
  void execute();
  void discardCancellation();
  nb::dict collectResults();
  void endRun();
  void requireIdle() const;

  const MappedPlan& plan_;
  uintptr_t stream_;
  nb::object streamOwner_;  ///< Declared before the session, so as to outlive it.
  Cancellation cancellation_;
  Callbacks callbacks_;
  std::unique_ptr<Session, DeleteInOwnProcess> session_;
  std::vector<Input> inputs_;
  std::vector<Result> results_;
  std::optional<uint64_t> nextSeed_;
  bool isRunning_ = false;
  bool isCancellationStale_ = false;
  bool mayKnowShapesEarly_;
};

}  // namespace rlx::python
