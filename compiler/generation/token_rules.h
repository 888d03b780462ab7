// Which tokens may come next, and which end a text.
#pragma once

#include "compiler/generation/task.h"

namespace rlx::compiler {

/// Some texts in the making, with any leading axes merged into one.
struct Texts {
  /// int64 [rows, room]. Beyond `length`, a row holds only tokens that it also has before that.
  Value tokens;
  Dim length;
  Value sources;  ///< int64 [rows, 1]: the row of the batch that each continues.
};

/// Applies the repetition penalty and the task's rules to float32 [rows, vocabulary], the scores of
/// the tokens that may follow the texts. `isFirst` says that those are just the prompts.
Value applyRules(const Task& task, Value scores, const Texts& texts, bool isFirst);

/// bool [rows, 1]: whether each text ends with its last token.
Value haveEnded(const Task& task, const Texts& texts);

/// int64 [n], of those that the vocabulary has.
Value tokenList(const Task& task, const Tokens& tokens);

}  // namespace rlx::compiler
