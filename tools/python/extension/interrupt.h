#pragma once

#include <atomic>

#include "rlx/rlx.h"

namespace rlx::python {

/// Cancels a session's run, and counts how often. A signal handler may call `request`.
struct Cancellation {
  rlx_session* session = nullptr;
  std::atomic<int> requests = 0;

  void request() {
    ++requests;
    rlx_session_cancel(session);
  }
};

/// While it lives, a Ctrl-C that will raise KeyboardInterrupt in this thread also cancels the run.
/// Python by itself would only note the signal. Make it with the GIL.
class InterruptScope {
 public:
  /// Once, before the first scope.
  static void initialize();

  explicit InterruptScope(Cancellation& cancellation);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  bool isActive_ = false;
  Cancellation* outer_ = nullptr;  ///< Of the run whose callback made this one.
};

}  // namespace rlx::python
