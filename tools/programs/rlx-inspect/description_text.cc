#include <fmt/format.h>

#include "tools/programs/cli/signature.h"
#include "tools/programs/cli/text.h"
#include "tools/programs/rlx-inspect/description.h"

namespace rlx::tools {
namespace {

std::string metadataText(const Plan& plan) {
  // Some models keep a whole vocabulary here.
  constexpr size_t kLongestValue = 200;
  std::vector<std::vector<std::string>> rows;
  for (const auto& [key, value] : plan.metadata()) {
    const std::string_view whole = value;
    const char* ellipsis = whole.size() > kLongestValue ? "..." : "";
    rows.push_back({"  " + printable(key), printable(whole.substr(0, kLongestValue)) + ellipsis});
  }
  return rows.empty() ? "" : "\nMetadata:\n" + tableText(rows, "<<");
}

std::string scheduleText(const Plan& plan) {
  std::vector<std::vector<std::string>> rows = {{"  #", "kind", "operator", "node"}};
  for (const rlx_thunk_info& thunk : plan.thunks()) {
    rows.push_back({std::to_string(rows.size() - 1), std::string(2 * thunk.depth, ' ') + thunk.kind,
                    printable(thunk.op_type), printable(thunk.node), siteText(thunk)});
  }
  return rows.size() == 1 ? "" : "\nSchedule:\n" + tableText(rows, "><<<<");
}

std::string originText(const rlx_plan_info& info) {
  return printable(fmt::format("{} plan, format {}, compiled by rlxc {}", info.target,
                               info.format_version, info.compiler_version));
}

}  // namespace

std::string describeAsText(const Plan& plan, const std::string& path) {
  const rlx_plan_info info = plan.info();
  return fmt::format("{}: {}\n{}  {}\n{}{}", printable(path), originText(info), signatureText(plan),
                     sizesText(info), metadataText(plan), scheduleText(plan));
}

}  // namespace rlx::tools
