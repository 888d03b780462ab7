// The ways from the logits of the prompts to the replies. A plan has both, and a run makes no trip
// in the loop of the other. Each updates the stores.
#pragma once

#include "compiler/generation/task.h"

namespace rlx::compiler {

/// Draws each row's tokens one by one, and announces them. With beams it stops at the first.
Replies sampleReplies(const Task& task, Value logits, Values& stores);

/// Beam search, as `transformers` defines it. A row that found no text has a length of 0.
Replies searchBeams(const Task& task, Value logits, Values& stores);

}  // namespace rlx::compiler
