#include "tools/programs/rlx-inspect/stored_profile.h"

#include "tools/programs/cli/error.h"
#include "tools/programs/cli/json.h"
#include "tools/programs/files/input_file.h"

namespace rlx::tools {
namespace {

[[noreturn]] void failAnotherPlan() {
  fail("it is the profile of another plan");
}

SizesByName sizesOf(const Plan& plan, const nlohmann::json& shapes) {
  SizesByName sizes;
  for (const rlx_tensor_info& input : plan.inputs()) {
    if (!shapes.contains(input.name)) continue;
    const auto shape = shapes.at(input.name).get<std::vector<int64_t>>();
    if (shape.size() != input.rank) failAnotherPlan();
    for (size_t axis = 0; axis < input.rank; ++axis) {
      const rlx_dim& dim = input.dims[axis];
      if (shape[axis] < dim.min || shape[axis] > dim.max) failAnotherPlan();
      sizes[dim.name] = shape[axis];
    }
  }
  return sizes;
}

StoredProfile parseProfile(const Plan& plan, const std::string& text) {
  // Not `Json`, whose objects copy their values as they grow, recursing as deep as the file.
  const nlohmann::json report = nlohmann::json::parse(text);
  const nlohmann::json& entries = report.at("profile");
  const std::vector<rlx_thunk_info> thunks = plan.thunks();
  if (entries.size() != thunks.size()) failAnotherPlan();
  StoredProfile profile{.sizes = sizesOf(plan, report.at("input_shapes"))};
  for (size_t index = 0; index < thunks.size(); ++index) {
    const nlohmann::json& entry = entries.at(index);
    if (entry.at("kind") != thunks[index].kind) failAnotherPlan();
    const double ms = entry.at("ms").get<double>();
    if (ms < 0) fail("thunk {} has a negative time", index);
    profile.thunks.push_back({ms, entry.at("calls").get<double>()});
  }
  return profile;
}

}  // namespace

StoredProfile readStoredProfile(const Plan& plan, const std::string& path) {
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
