#include "compiler/lower/families.h"

namespace rlx::compiler {

bool lowerOrdering(const Node& /*node*/, Lowering& /*lowering*/) {
  return false;
}

}  // namespace rlx::compiler
