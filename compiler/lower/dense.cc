#include "compiler/lower/families.h"

namespace rlx::compiler {

bool lowerDense(const Node& /*node*/, Lowering& /*lowering*/) {
  return false;
}

}  // namespace rlx::compiler
