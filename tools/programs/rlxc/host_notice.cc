#include "tools/programs/rlxc/host_notice.h"

#include <map>
#include <string>

#include "tools/programs/cli/error.h"
#include "tools/programs/cli/program.h"

namespace rlx::tools {

void noticeHostThunks(const Plan& plan) {
  struct Group {
    rlx_thunk_info first;
    int count = 0;
  };
  std::map<std::string, Group> groups;
  const size_t count = plan.info().thunk_count;
  for (size_t index = 0; index < count; ++index) {
    const rlx_thunk_info thunk = plan.thunk(index);
    if (*thunk.host_reason != '\0')
      ++groups.try_emplace(thunk.host_reason, thunk).first->second.count;
  }
  for (const auto& [reason, group] : groups) {
    const std::string others =
        group.count > 1 ? fmt::format(" and {} more thunks run", group.count - 1) : " runs";
    notice(fmt::format("node \"{}\" ({}){} on the host: {}", group.first.node, group.first.op_type,
                       others, reason));
  }
}

}  // namespace rlx::tools
