// What `--weights int4` stores each matrix in.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/target.h"
#include "compiler/weights/sensitivity.h"
#include "kernels/cpu/blocked/layout.h"

namespace rlx::compiler {

/// By the identities of the matrices. Codes have 4 bits, or 5 in a deep and narrow model, and more
/// where a matrix is sensitive. With its header, the average weight takes under 5.5 bits, or 6.1.
std::map<std::string, cpu::BlockFormat> shareOutBits(const std::vector<MatrixRole>& roles,
                                                     const Target& target);

}  // namespace rlx::compiler
