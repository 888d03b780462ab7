#include "tools/programs/cli/json.h"
#include "tools/programs/rlx-bench/report.h"

namespace rlx::tools {
namespace {

constexpr double kMillisecondsPerSecond = 1000;

void addCost(Json& json, const Cost& cost) {
  json["ms"] = cost.seconds * kMillisecondsPerSecond;
  json["calls"] = cost.calls;
  json["gflop_per_s"] = cost.rateOf(cost.flops);
  json["gb_per_s"] = cost.rateOf(cost.bytes);
}

void addProfile(Json& json, const Profile& profile) {
  Json& thunks = json["profile"] = Json::array();
  for (const auto& [index, thunk, cost, slowPath] : profile.thunks) {
    Json& entry = thunks.emplace_back();
    entry["thunk"] = index;
    entry["kind"] = thunk.kind;
    entry["op_type"] = thunk.op_type;
    entry["node"] = thunk.node;
    entry["depth"] = thunk.depth;
    if (thunk.has_native_code != 0) entry["native_code"] = true;
    if (*thunk.interpreted_reason != '\0') entry["interpreted_reason"] = thunk.interpreted_reason;
    if (!slowPath.empty()) entry["slow_path"] = slowPath;
    addCost(entry, cost);
  }
  Json& kinds = json["profile_by_kind"] = Json::array();
  for (const auto& [kind, thunkCount, cost] : profile.kinds) {
    Json& entry = kinds.emplace_back();
    entry["kind"] = kind;
    entry["thunks"] = thunkCount;
    addCost(entry, cost);
  }
}

}  // namespace

std::string reportJson(const Report& report) {
  const Timing& timing = report.timing;
  Json json;
  json["median_ms"] = timing.median * kMillisecondsPerSecond;
  json["min_ms"] = timing.least * kMillisecondsPerSecond;
  json["p99_ms"] = timing.p99 * kMillisecondsPerSecond;
  json["runs"] = timing.runs;
  json["load_ms"] = report.loadSeconds * kMillisecondsPerSecond;
  json["first_run_ms"] = report.firstRunSeconds * kMillisecondsPerSecond;
  json["arena_bytes"] = report.stats.arena_bytes;
  json["cache_bytes"] = report.stats.cache_bytes;
  json["scratch_bytes"] = report.stats.scratch_bytes;
  json["allocations_per_run"] = timing.allocationsPerRun ? Json(*timing.allocationsPerRun) : Json();
  json["threads"] = report.stats.threads;
  json["native_code"] = report.stats.has_run_native_code != 0;
  json["instruction_set"] = report.stats.instruction_set;
  Json& shapes = json["input_shapes"] = Json::object();
  for (const auto& [name, shape] : report.inputs) shapes[name] = shape;
  if (report.profile) addProfile(json, *report.profile);
  return jsonText(json) + '\n';
}

}  // namespace rlx::tools
