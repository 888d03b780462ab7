// From the replies that a search found to the plan's outputs.
#pragma once

#include <string>
#include <vector>

#include "compiler/generation/task.h"

namespace rlx::compiler {

/// What --output names, or else the tokens. Throws CompileError for a name that generation lacks.
std::vector<std::string> chooseReplyOutputs(const SignatureOptions& options);

/// Adds the outputs from `searched` if the request has beams, and otherwise from `sampled`. With
/// `keepsCache` the last is the state.
void addReplyOutputs(const Task& task, const Replies& sampled, const Replies& searched,
                     const std::vector<std::string>& names, bool keepsCache);

}  // namespace rlx::compiler
