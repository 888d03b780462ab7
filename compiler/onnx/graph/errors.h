// The kinds of CompileError that the importer treats apart. Any other, met in a branch, only makes
// that branch fail when it is entered.
#pragma once

#include "compiler/error.h"

namespace rlx::compiler {

/// A damaged file or a limit: no model that has it compiles, wherever it is met.
class FatalError : public CompileError {
 public:
  using CompileError::CompileError;
};

/// Branches give values that no one type describes. Importing what follows inside each branch may
/// resolve it.
class RankConflict : public CompileError {
 public:
  using CompileError::CompileError;
};

/// A node's own rank depends on the sizes of a run. It asks to be imported with what follows it,
/// as branches; should that not make the ranks agree soon, it is told to assume the likely case.
class RankChoice : public std::exception {};

}  // namespace rlx::compiler
