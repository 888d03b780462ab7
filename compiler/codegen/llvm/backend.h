#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/codegen/llvm/link.h"
#include "compiler/codegen/nest/nest.h"
#include "compiler/reporter.h"

namespace rlx::compiler::codegen {

/// A module that has a function for each nest.
std::string llvmModuleOf(std::span<const Nest> nests);

/// For AVX2, AVX-512 and NEON, whatever the host is. For one that can't be made, as where the
/// module that holds LLVM is missing, there is a notice.
///
/// A nest that `keepsOrder` interleaves the parts of its long vectors. LLVM's scheduler would take
/// one part after the other to save registers, and a long chain of steps then waits on latency.
std::array<std::optional<Image>, 3> compileNests(std::span<const Nest> nests,
                                                 const std::vector<bool>& keepsOrder,
                                                 const Notice& notice);

}  // namespace rlx::compiler::codegen
