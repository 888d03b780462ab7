#pragma once

#include <nanobind/nanobind.h>

#include <deque>
#include <exception>
#include <vector>

#include "rlx/rlx.hpp"
#include "tools/python/extension/gil.h"
#include "tools/python/extension/interrupt.h"

namespace rlx::python {

namespace nb = nanobind;

/// Passes a session's hooks and custom calls on to Python. The callables are lent for one run at a
/// time, so that the garbage collector sees every reference to them.
class Callbacks {
 public:
  /// What the run in progress lends. Both are dictionaries of callables by name.
  struct Loan {
    nb::handle hooks;
    nb::handle functions;
    ReleasedGil* gil = nullptr;
  };

  Callbacks(const Plan& plan, Cancellation& cancellation);
  Callbacks(const Callbacks&) = delete;
  Callbacks& operator=(const Callbacks&) = delete;

  /// For the session's options: the plan's custom calls that `functions` has.
  std::vector<rlx_function> entriesFor(const nb::dict& functions);
  /// Turns on the hooks that the loan has. The others then cost no GIL.
  void connectHooks(Session& session);
  /// Throws what a callable raised since the last call.
  void rethrow();

  Loan loan;

 private:
  struct Endpoint {
    Callbacks* owner;
    rlx_endpoint_info info;
    nb::str name;
  };

  static int callHook(void* user, const char* name, const rlx_tensor* tensor);
  static const char* callFunction(void* user, const rlx_call* call);
  /// False if `body`, or an earlier one of this run, threw.
  template <typename Body>
  bool attempt(const Body& body);

  Cancellation& cancellation_;
  std::deque<Endpoint> endpoints_;
  std::exception_ptr raised_;
};

}  // namespace rlx::python
