#include "tools/python/extension/profile.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>
#include <utility>
#include <vector>

#include "tools/python/extension/session.h"
#include "tools/python/extension/text.h"

namespace rlx::python {
namespace {

/// The sessions must be of the profile's plan. They call it without the GIL, on any thread.
class Profile {
 public:
  Profile(const MappedPlan& plan, size_t mostEvents) : plan_(plan.plan()), room_(mostEvents) {}

  void watch(PythonSession& session) { rlx_session_set_profiler(session.handle(), record, this); }

  nb::list take() {
    std::vector<Event> events;
    {
      const std::scoped_lock lock(mutex_);
      events.swap(events_);
    }
    nb::list list;
    for (const auto& [event, thread] : events) {
      const rlx_thunk_info thunk = plan_.thunk(event.thunk);
      list.append(nb::make_tuple(decoded(thunk.node), decoded(thunk.op_type), decoded(thunk.kind),
                                 event.start_ns, event.duration_ns, thread));
    }
    return list;
  }

 private:
  using Event = std::pair<rlx_thunk_event, long>;

  static void record(void* user, const rlx_thunk_event* event) noexcept {
    Profile& self = *static_cast<Profile*>(user);
    const std::scoped_lock lock(self.mutex_);
    if (self.events_.size() >= self.room_) return;
    try {
      self.events_.emplace_back(*event, syscall(SYS_gettid));
    } catch (const std::bad_alloc&) {
      self.room_ = 0;
    }
  }

  Plan plan_;
  size_t room_;
  std::mutex mutex_;
  std::vector<Event> events_;
};

}  // namespace

void bindProfile(nb::module_& module) {
  nb::class_<Profile>(module, "Profile")
      .def(nb::init<const MappedPlan&, size_t>())
      .def("watch", &Profile::watch, nb::keep_alive<2, 1>())
      .def_static("stop_watching",
                  [](PythonSession& session) {
                    rlx_session_set_profiler(session.handle(), nullptr, nullptr);
                  })
      .def("take", &Profile::take);
}

}  // namespace rlx::python
