#pragma once

#include <array>
#include <span>
#include <string>

#include "compiler/codegen/llvm/link.h"
#include "compiler/codegen/nest/nest.h"

namespace rlx::compiler::codegen {

/// A module that has a function for each nest.
std::string llvmModuleOf(std::span<const Nest> nests);

/// For AVX2, AVX-512 and NEON, whatever the host is. Throws CompileError, also where the module
/// that holds LLVM is missing.
std::array<Image, 3> compileNests(std::span<const Nest> nests);

}  // namespace rlx::compiler::codegen
