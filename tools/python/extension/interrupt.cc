#include "tools/python/extension/interrupt.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <csignal>

namespace rlx::python {
namespace {

namespace nb = nanobind;

pthread_t mainThread;
nb::handle getSignal;
nb::handle raisingHandler;

std::atomic<Cancellation*> current = nullptr;
struct sigaction displaced;

void onInterrupt(int number, siginfo_t* details, void* context) {
  if ((displaced.sa_flags & SA_SIGINFO) != 0) {
    displaced.sa_sigaction(number, details, context);
  } else if (displaced.sa_handler != SIG_DFL && displaced.sa_handler != SIG_IGN) {
    displaced.sa_handler(number);
  }
  if (Cancellation* cancellation = current) cancellation->request();
}

void adoptForkingThread() {
  mainThread = pthread_self();
  if (current.exchange(nullptr) != nullptr) sigaction(SIGINT, &displaced, nullptr);
}

}  // namespace

void InterruptScope::initialize() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  mainThread = nb::cast<pthread_t>(thread.attr("ident"));
  pthread_atfork(nullptr, nullptr, adoptForkingThread);
  // signal.getsignal wraps this one, and costs more than a small model's whole run.
  const nb::module_ signals = nb::module_::import_("_signal");
  getSignal = nb::object(signals.attr("getsignal")).release();
  raisingHandler = nb::object(signals.attr("default_int_handler")).release();
}

InterruptScope::InterruptScope(Cancellation& cancellation) {
  // A handler of the application's may mean to let the run finish.
  isActive_ =
      pthread_equal(pthread_self(), mainThread) != 0 && getSignal(SIGINT).is(raisingHandler);
  if (!isActive_) return;
  outer_ = current.exchange(&cancellation);
  if (outer_ != nullptr) return;
  struct sigaction action = {};
  action.sa_sigaction = onInterrupt;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGINT, &action, &displaced);
}

InterruptScope::~InterruptScope() {
  if (!isActive_) return;
  if (outer_ == nullptr) sigaction(SIGINT, &displaced, nullptr);
  current = outer_;
}

}  // namespace rlx::python
