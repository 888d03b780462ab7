#include "tools/programs/cli/json.h"

namespace rlx::tools {

std::string jsonText(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace rlx::tools
