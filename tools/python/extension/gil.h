#pragma once

#include <Python.h>
#include <unistd.h>

namespace rlx::python {

/// Lets other Python threads run for as long as it lives.
class ReleasedGil {
 public:
  ReleasedGil() : thread_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { reacquire(); }

  /// Calls `body`, which must not throw, with the GIL.
  template <typename Body>
  void withGil(const Body& body) {
    reacquire();
    body();
    thread_ = PyEval_SaveThread();
  }

  /// An interpreter that is shutting down ends a daemon thread by unwinding it, which would abort
  /// the process at the first destructor or C frame. Whoever catches that calls this.
  [[noreturn]] static void sleepForEver() {
    while (true) pause();
  }

 private:
  void reacquire() const {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      sleepForEver();
    }
  }

  PyThreadState* thread_;
};

}  // namespace rlx::python
