#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/nest/nest.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/ops/random.h"

namespace rlx::compiler::codegen {

/// A generated function, and all that its caller must know. schemas/native.fbs explains the fields.
struct Kernel {
  struct Fault {
    const Origin* origin;
    std::string message;

    bool operator==(const Fault&) const = default;
  };

  Nest nest;
  /// Its operands are its node's results, and then these.
  Values inputs;
  Shape sizes;
  Dim applies = 1;
  Dim items = 1;
  Dim itemsPerTask = 1;
  Dim scratchBytes;
  Dim sharedBytes;
  bool finishes = false;
  std::vector<Fault> faults;
  std::vector<RandomStream> streams;
};

}  // namespace rlx::compiler::codegen
