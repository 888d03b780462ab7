// Writes matrices in the layouts of kernels/cpu/blocked/layout.h.
#pragma once

#include <cstddef>
#include <span>

#include "compiler/ir/ops/blocked.h"

namespace rlx::compiler {

/// The layout that holds these codes without loss.
cpu::BlockedLayout layoutFor(const StoredCodes& stored, int64_t depth);
/// The layout that a matrix of floats is rounded to.
cpu::BlockedLayout layoutFor(const Tensor& matrix, cpu::BlockFormat format);

/// `bytes` arrive zeroed, and are as many as the layout needs.
void packBlocks(const BlockedConstant& weights, std::span<std::byte> bytes);

/// The float32 [depth, columns] matrix that a plan would multiply by.
Tensor expandBlocks(const BlockedConstant& weights);

}  // namespace rlx::compiler
