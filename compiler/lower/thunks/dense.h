// The tables that the thunks of products and of sliding windows share.
#pragma once

#include "compiler/ir/ops/blocked.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/lower/lowering.h"

namespace rlx::compiler {

/// Null where the node has no epilogue. Call it before placing the result, which may overwrite the
/// residual.
flatbuffers::Offset<fb::Epilogue> epilogueTable(const Node& node, Lowering& lowering);

std::vector<flatbuffers::Offset<fb::WindowAxis>> windowTables(const Shape& kernel,
                                                              const Sliding& sliding,
                                                              Lowering& lowering);

/// A MatMul whose right-hand side is `weights`.
void lowerBlockedProduct(const Node& node, const BlockedConstant& weights, Lowering& lowering);

}  // namespace rlx::compiler
