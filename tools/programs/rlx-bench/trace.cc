#include "tools/programs/rlx-bench/trace.h"

#include <algorithm>

#include <fmt/format.h>

#include "tools/programs/cli/json.h"
#include "tools/programs/cli/program.h"
#include "tools/programs/rlx-bench/timing.h"

namespace rlx::tools {
namespace {

/// Viewers slow to a crawl on more.
constexpr size_t kMostEvents = 200'000;

struct Recording {
  std::vector<rlx_thunk_event> events;  ///< Reserved in full: a profiler must not throw.
  int64_t dropped = 0;
};

void recordEvent(void* user, const rlx_thunk_event* event) {
  auto& recording = *static_cast<Recording*>(user);
  if (recording.events.size() < kMostEvents) {
    recording.events.push_back(*event);
  } else {
    ++recording.dropped;
  }
}

Json eventJson(const rlx_thunk_event& event, const rlx_thunk_info& thunk, int64_t origin) {
  Json details;
  details["thunk"] = event.thunk;
  details["op_type"] = thunk.op_type;
  details["flops"] = event.flops;
  details["bytes"] = event.bytes;
  Json json;
  json["name"] = *thunk.node == '\0' ? thunk.kind : thunk.node;
  json["cat"] = thunk.kind;
  json["ph"] = "X";  // A span with a start and a duration, in microseconds.
  json["ts"] = static_cast<double>(event.start_ns - origin) / 1000;
  json["dur"] = static_cast<double>(event.duration_ns) / 1000;
  json["pid"] = 1;
  json["tid"] = 1;
  json["args"] = std::move(details);
  return json;
}

}  // namespace

void traceRun(Session& session, OutputFile& file) {
  Recording recording;
  recording.events.reserve(kMostEvents);
  session.setProfiler(recordEvent, &recording);
  dropCache(session);
  session.run();
  session.setProfiler(nullptr, nullptr);
  if (recording.dropped > 0) {
    notice(fmt::format("the trace holds the first {} events, and omits {}", kMostEvents,
                       recording.dropped));
  }

  std::vector<rlx_thunk_event>& events = recording.events;
  std::ranges::sort(events, {}, &rlx_thunk_event::start_ns);
  std::string text = R"({"displayTimeUnit":"ns","traceEvents":[)";
  for (const rlx_thunk_event& event : events) {
    text += &event == events.data() ? "\n" : ",\n";
    const rlx_thunk_info thunk = session.plan().thunk(event.thunk);
    text += jsonText(eventJson(event, thunk, events.front().start_ns), -1);
  }
  text += "\n]}\n";
  file.write(text);
}

}  // namespace rlx::tools
