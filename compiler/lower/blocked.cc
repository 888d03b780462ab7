#include "compiler/lower/families.h"

namespace rlx::compiler {

bool lowerBlocked(const Node& /*node*/, Lowering& /*lowering*/) {
  return false;
}

}  // namespace rlx::compiler
