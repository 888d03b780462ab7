#pragma once

#include "compiler/generation/task.h"

namespace rlx::compiler {

/// Makes the stores, and has the decoder read the prompts into them. With `keepsCache` they are the
/// session's, and what they hold already isn't read again. It completes the task's memory, and a
/// prompt that leaves the language open.
DecoderOutputs readPrompts(Task& task, bool keepsCache);

}  // namespace rlx::compiler
