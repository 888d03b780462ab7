#include "tools/rlx-inspect/stored_profile.h"

#include "tools/common/error.h"
#include "tools/common/input_file.h"
#include "tools/common/json.h"

namespace rlx::tools {
namespace {

std::vector<double> parseProfile(const Plan& plan, const std::string& text) {
  // Not `Json`, whose objects copy their values as they grow, recursing as deep as the file.
  const nlohmann::json report = nlohmann::json::parse(text);
  const nlohmann::json& entries = report.at("profile");
  const std::vector<rlx_thunk_info> thunks = plan.thunks();
  std::vector<double> seconds;
  for (size_t index = 0; index < thunks.size(); ++index) {
    if (entries.size() != thunks.size() || entries.at(index).at("kind") != thunks[index].kind) {
      fail("it is the profile of another plan");
    }
    seconds.push_back(entries.at(index).at("ms").get<double>() / 1000);
  }
  return seconds;
}

}  // namespace

std::vector<double> readStoredProfile(const Plan& plan, const std::string& path) {
  return at(path, [&] {
    const InputFile file(path);
    try {
      return parseProfile(plan, file.read(0, file.size()));
    } catch (const nlohmann::json::exception&) {
      fail("it is not a profile\n  make one with: rlx-bench PLAN --profile --json > {}", path);
    }
  });
}

}  // namespace rlx::tools
