// Reads what a model's own PTX or cubin says of a kernel, so that a launch which can't work is
// refused where there is no GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace rlx::compiler {

/// Only PTX states these; of a cubin, the driver tells a session.
struct KernelDeclaration {
  std::vector<int64_t> parameterSizes;  ///< In bytes.
  std::vector<int64_t> requiredBlock;   ///< Empty where any will do.
};

/// Empty for a cubin. Throws CompileError where the image is neither, is truncated, or has no such
/// kernel.
std::optional<KernelDeclaration> findKernel(std::string_view image, std::string_view entry);

}  // namespace rlx::compiler
