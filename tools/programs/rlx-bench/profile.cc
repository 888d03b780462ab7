#include "tools/programs/rlx-bench/profile.h"

#include <algorithm>
#include <map>

#include "tools/programs/cli/stopwatch.h"
#include "tools/programs/rlx-bench/timing.h"

namespace rlx::tools {
namespace {

void add(Cost& total, const Cost& cost) {
  total.seconds += cost.seconds;
  total.calls += cost.calls;
  total.flops += cost.flops;
  total.bytes += cost.bytes;
}

/// Divides, since multiplying by 1 / runs would leave whole counts inexact.
Cost meanOf(const Cost& total, double runs) {
  return {.seconds = total.seconds / runs,
          .calls = total.calls / runs,
          .flops = total.flops / runs,
          .bytes = total.bytes / runs};
}

void recordEvent(void* totals, const rlx_thunk_event* event) {
  add(static_cast<Cost*>(totals)[event->thunk],
      {.seconds = static_cast<double>(event->duration_ns) * 1e-9,
       .calls = 1,
       .flops = static_cast<double>(event->flops),
       .bytes = static_cast<double>(event->bytes)});
}

void subtractNestedWork(std::vector<ThunkCost>& thunks) {
  std::vector<Cost*> enclosing;
  for (ThunkCost& entry : thunks) {
    enclosing.resize(std::min(enclosing.size(), entry.thunk.depth));
    if (!enclosing.empty()) {
      Cost& control = *enclosing.back();
      control.seconds = std::max(0.0, control.seconds - entry.cost.seconds);
      control.bytes = 0;  // It is the nested thunks that touch its operands.
    }
    enclosing.push_back(&entry.cost);
  }
}

std::vector<KindCost> sumByKind(const std::vector<ThunkCost>& thunks) {
  std::map<std::string, size_t> positions;
  std::vector<KindCost> kinds;
  for (const ThunkCost& entry : thunks) {
    const auto [position, isNew] = positions.emplace(entry.thunk.kind, kinds.size());
    if (isNew) kinds.push_back({.kind = entry.thunk.kind});
    KindCost& kind = kinds[position->second];
    ++kind.thunkCount;
    add(kind.cost, entry.cost);
  }
  std::ranges::sort(kinds, {}, [](const KindCost& kind) { return -kind.cost.seconds; });
  return kinds;
}

}  // namespace

Profile profileRuns(Session& session, double seconds) {
  const std::vector<rlx_thunk_info> thunks = session.plan().thunks();
  std::vector<Cost> totals(thunks.size());
  double runs = 0;
  session.setProfiler(recordEvent, totals.data());
  const Stopwatch whole;
  do {
    dropCache(session);
    session.run();
    ++runs;
  } while (whole.seconds() < seconds);
  session.setProfiler(nullptr, nullptr);

  Profile profile;
  for (size_t index = 0; index < thunks.size(); ++index) {
    profile.thunks.push_back({.index = index,
                              .thunk = thunks[index],
                              .cost = meanOf(totals[index], runs),
                              .slowPath = rlx_session_slow_path(session.get(), index)});
  }
  subtractNestedWork(profile.thunks);
  profile.kinds = sumByKind(profile.thunks);
  for (const KindCost& kind : profile.kinds) profile.seconds += kind.cost.seconds;
  return profile;
}

}  // namespace rlx::tools
