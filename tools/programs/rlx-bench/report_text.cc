#include <algorithm>

#include <fmt/format.h>

#include "runtime/system/error.h"
#include "tools/programs/cli/signature.h"
#include "tools/programs/cli/text.h"
#include "tools/programs/rlx-bench/report.h"

namespace rlx::tools {
namespace {

using Row = std::vector<std::string>;

std::string rateText(const Cost& cost, double amount) {
  return amount > 0 && cost.seconds > 0 ? fmt::format("{:.1f}", cost.rateOf(amount)) : "-";
}

Row costRow(const Cost& cost, const Profile& profile, const Row& rest) {
  const double share = profile.seconds > 0 ? cost.seconds / profile.seconds : 0;
  Row row = {durationText(cost.seconds), fmt::format("{:.1f}%", 100 * share),
             fmt::format("{:.0f}", cost.calls), rateText(cost, cost.flops),
             rateText(cost, cost.bytes)};
  row.insert(row.end(), rest.begin(), rest.end());
  return row;
}

/// Machine code is one line, so that names the operators of the thunks that it stands for.
std::string operatorsOf(const Profile& profile, size_t index) {
  constexpr size_t kMostListed = 6;
  const rlx_thunk_info& thunk = profile.thunks[index].thunk;
  std::vector<std::string> names = {printable(thunk.op_type)};
  if (thunk.has_native_code == 0) return join(names);
  for (size_t inner = index + 1; inner < profile.thunks.size(); ++inner) {
    if (profile.thunks[inner].thunk.depth <= thunk.depth || names.size() > kMostListed) break;
    const std::string name = printable(profile.thunks[inner].thunk.op_type);
    if (std::ranges::count(names, name) == 0)
      names.push_back(names.size() < kMostListed ? name : "...");
  }
  return join(names);
}

std::string nativeText(const rlx_session_stats& stats) {
  switch (stats.native_code) {
    case RLX_NATIVE_IN_USE:
      return stats.has_run_native_code != 0 ? "ran" : "not reached at these sizes";
    case RLX_NATIVE_UNTRUSTED: return "not allowed";
    case RLX_NATIVE_UNSUITED: return "none for this instruction set";
    case RLX_NATIVE_REFUSED: return "refused by the system";
    default: return "none";
  }
}

std::string profileText(const Profile& profile, bool usesNativeCode) {
  std::vector<Row> thunks = {
      {"time", "share", "calls", "GFLOP/s", "GB/s", "#", "kind", "operator", "node"}};
  std::string slowPaths;
  for (const auto& [index, thunk, cost, slowPath] : profile.thunks) {
    if (cost.calls == 0) continue;
    if (!slowPath.empty())
      slowPaths += fmt::format("Thunk {} ran on a slow, plain kernel: {}\n", index, slowPath);
    thunks.push_back(
        costRow(cost, profile,
                {std::to_string(index), std::string(2 * thunk.depth, ' ') + thunk.kind,
                 operatorsOf(profile, index), printable(thunk.node),
                 usesNativeCode || thunk.has_native_code == 0 ? siteText(thunk) : ""}));
  }
  std::vector<Row> kinds = {{"time", "share", "calls", "GFLOP/s", "GB/s", "thunks", "kind"}};
  for (const auto& [kind, thunkCount, cost] : profile.kinds) {
    kinds.push_back(costRow(cost, profile, {std::to_string(thunkCount), kind}));
  }
  return fmt::format("\nBy thunk, in one run:\n{}{}\nBy kind, {} in all:\n{}",
                     tableText(thunks, ">>>>>><<<<"), slowPaths, durationText(profile.seconds),
                     tableText(kinds, ">>>>>><"));
}

std::string inputsText(const std::vector<InputShape>& inputs) {
  constexpr size_t kMostListed = 4;
  std::vector<std::string> parts;
  for (const auto& [name, shape] : inputs) {
    if (parts.size() == kMostListed) {
      parts.push_back(fmt::format("and {} more", inputs.size() - kMostListed));
      break;
    }
    parts.push_back(fmt::format("{} {}", printable(name), runtime::shapeText(shape)));
  }
  return parts.empty() ? "none" : join(parts);
}

}  // namespace

std::string reportText(const Report& report) {
  const Timing& timing = report.timing;
  const rlx_session_stats& stats = report.stats;
  const std::vector<Row> rows = {
      {"inputs", inputsText(report.inputs)},
      {"threads", fmt::format("{} ({})", stats.threads, stats.instruction_set)},
      {"machine code", nativeText(stats)},
      {"load", durationText(report.loadSeconds)},
      {"first run", durationText(report.firstRunSeconds)},
      {"median", fmt::format("{} (min {}, p99 {}, {})", durationText(timing.median),
                             durationText(timing.least), durationText(timing.p99),
                             countText(timing.runs, "run"))},
      {"memory",
       fmt::format("arena {}, scratch {}{}", byteText(stats.arena_bytes),
                   byteText(stats.scratch_bytes),
                   stats.cache_bytes > 0 ? ", cache " + byteText(stats.cache_bytes) : "")},
      {"allocations", timing.allocationsPerRun
                          ? fmt::format("{:.3g} per run", *timing.allocationsPerRun)
                          : "not counted, since another allocator is loaded"},
  };
  return tableText(rows, "<<") +
         (report.profile ? profileText(*report.profile, stats.has_run_native_code != 0) : "");
}

}  // namespace rlx::tools
