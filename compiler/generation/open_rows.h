#pragma once

#include "compiler/generation/task.h"

namespace rlx::compiler {

/// The rows of the batch that one step works on: those that haven't ended, or all where the shapes
/// must stay as they are. Axis 0 of what it is given is the batch.
class OpenRows {
 public:
  /// `isOpen` is a bool column, true for at least one row if `mayDropRows`.
  OpenRows(const Task& task, Value isOpen, bool mayDropRows);

  Dim count() const { return numbers_.dim(0); }
  /// int64 [count, 1]: where in the batch each is.
  Value numbers() const { return numbers_; }
  bool mayBeFewer() const { return mayBeFewer_; }

  /// Null for null, as is `put`.
  Value pick(Value all) const;
  /// `all`, with the rows that haven't ended taken from `own`, which has `count` rows.
  Value put(Value all, Value own) const;

 private:
  Builder& b_;
  Value isOpen_;
  bool mayBeFewer_;
  Value numbers_;
};

}  // namespace rlx::compiler
