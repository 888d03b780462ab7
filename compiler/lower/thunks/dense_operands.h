#pragma once

#include <vector>

#include "compiler/lower/lowering.h"

namespace rlx::compiler {

/// For a thunk that takes all the node's operands and results dense, and none in place.
struct DenseOperands {
  DenseOperands(const Node& node, Lowering& lowering) {
    std::vector<View> inputs;
    std::vector<View> outputs;
    for (const Value value : node.operands) inputs.push_back(lowering.input(value, Layout::Dense));
    for (const Value value : node.results) outputs.push_back(lowering.output(value, Layout::Dense));
    for (const View& view : inputs) reads.push_back(lowering.read(view));
    for (const View& view : outputs) writes.push_back(lowering.write(view));
  }

  std::vector<OperandOffset> reads;
  std::vector<OperandOffset> writes;
};

}  // namespace rlx::compiler
