// A plan's inputs, outputs and sizes as text.
#pragma once

#include <string>

#include "rlx/rlx.hpp"

namespace rlx::tools {

inline bool isFixed(const rlx_dim& dim) {
  return dim.min == dim.max;
}

/// As "float32[batch, 3, sequence=1..512]".
std::string typeText(const rlx_tensor_info& tensor);

/// A line for each input and output.
std::string signatureText(const Plan& plan);

/// As "57 thunks, weights 97.4 MiB, arena 7.7 MiB (peak live 7.1 MiB)".
std::string sizesText(const rlx_plan_info& info);

/// What is special about how it runs, if anything.
std::string siteText(const rlx_thunk_info& thunk);

}  // namespace rlx::tools
