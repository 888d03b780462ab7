#pragma once

#include <string>
#include <string_view>

#include "compiler/codegen/nest/nest.h"

namespace rlx::compiler::codegen {

/// A function of LLVM IR that has the signature of native::Entry and attribute group 0. The text
/// names no target.
std::string printLlvm(const Nest& nest, std::string_view name);

}  // namespace rlx::compiler::codegen
