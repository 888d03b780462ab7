#pragma once

#include <optional>
#include <vector>

#include "compiler/codegen/nest/nest.h"
#include "kernels/program.h"

namespace rlx::compiler::codegen {

/// The function that `Epilogue.entry` of schemas/thunks/dense.fbs describes. `columnStrides` has a
/// 0 or a 1 for each of the program's inputs. Empty where one of its types has no generated form,
/// or it would have more statements than it may.
std::optional<Nest> generateEpilogue(const Program& program,
                                     const std::vector<int64_t>& columnStrides,
                                     size_t mostStatements);

}  // namespace rlx::compiler::codegen
