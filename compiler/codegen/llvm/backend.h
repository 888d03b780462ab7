#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

#include "compiler/codegen/llvm/link.h"
#include "compiler/codegen/nest/nest.h"
#include "compiler/reporter.h"

namespace rlx::compiler::codegen {

/// A module that has a function for each nest.
std::string llvmModuleOf(std::span<const Nest> nests);

/// For AVX2, AVX-512 and NEON, whatever the host is. For one that can't be made, as where the
/// module that holds LLVM is missing, there is a notice.
std::array<std::optional<Image>, 3> compileNests(std::span<const Nest> nests, const Notice& notice);

}  // namespace rlx::compiler::codegen
