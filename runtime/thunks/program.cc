#include "runtime/thunks/program.h"

#include <cstring>

#include "runtime/system/error.h"

namespace rlx::runtime {

[[gnu::cold]] Program readProgram(const fb::Program& source) {
  Program program;
  for (const uint8_t type : *source.inputTypes()) {
    program.inputs.push_back(static_cast<ElementType>(type));
  }
  for (uint32_t index = 0; index < source.instructions()->size(); ++index) {
    // The verifier doesn't check that a vector of structs is aligned for them.
    fb::Instruction stored;
    std::memcpy(&stored, source.instructions()->Data() + index * sizeof stored, sizeof stored);
    program.instructions.push_back({static_cast<Function>(stored.function()),
                                    static_cast<ElementType>(stored.elementType()),
                                    {stored.first(), stored.second(), stored.third()},
                                    stored.bits()});
  }
  program.outputs.assign(source.outputs()->begin(), source.outputs()->end());
  require(isValid(program), "a valid elementwise program");
  return program;
}

void failDivisionByZero() {
  fail(RLX_RUN_FAILED, "integer division by zero");
}

}  // namespace rlx::runtime
