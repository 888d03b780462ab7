// The tables that the thunks of products and of sliding windows share.
#pragma once

#include "compiler/ir/ops/blocked.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/lower/lowering.h"

namespace rlx::compiler {

/// Null where the node has no epilogue. Call it before placing the result, which may overwrite the
/// residual.
flatbuffers::Offset<fb::Epilogue> epilogueTable(const Node& node, Lowering& lowering,
                                                bool readsResidual = true);

/// A convolution's window as the choice of a Winograd tile sees it. Unknown extents are taken to be
/// typical.
cpu::Window typicalWindow(const Node& node, const Sliding& sliding, const Tensor& weights);
/// The strides that the CPU's float32 convolutions should be given an image in.
Layout imageLayout(Value image);
/// The constant float32 weights of a Conv, for the direct kernel.
View filterPanels(const Node& node, Lowering& lowering);

std::vector<flatbuffers::Offset<fb::WindowAxis>> windowTables(const Shape& kernel,
                                                              const Sliding& sliding,
                                                              Lowering& lowering);

/// A MatMul whose right-hand side is `weights`.
void lowerBlockedProduct(const Node& node, const BlockedConstant& weights, Lowering& lowering);

}  // namespace rlx::compiler
