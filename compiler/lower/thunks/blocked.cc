// Products with, and look-ups in, matrices that are stored in blocks.
#include "compiler/ir/ops/blocked.h"

#include "compiler/ir/ops/dense.h"
#include "compiler/lower/thunks/dense.h"
#include "compiler/lower/thunks/families.h"
#include "compiler/weights/block_packing.h"

namespace rlx::compiler {
namespace {

/// As float32 elements whatever the format, which aligns the blocks.
View storageOf(BlockedConstant weights, Lowering& lowering) {
  // These don't change what is stored.
  weights.rank = 2;
  weights.roundsInputs = false;
  weights.element = ElementType::Float32;
  const Type type{ElementType::Float32, {weights.layout.bytes() / int64_t{sizeof(float)}}};
  return lowering.weights(type, "blocked " + Op(weights).fields(Fields::Purpose::Compare).text(),
                          [weights](std::span<std::byte> bytes) { packBlocks(weights, bytes); });
}

flatbuffers::Offset<fb::BlockedMatrix> matrixTable(const BlockedConstant& weights,
                                                   Lowering& lowering) {
  const cpu::BlockedLayout& layout = weights.layout;
  const OperandOffset storage = lowering.read(storageOf(weights, lowering));
  return fb::CreateBlockedMatrix(lowering.flatBuffer(), storage,
                                 static_cast<uint8_t>(layout.format), layout.depth, layout.columns,
                                 layout.blockDepth, layout.wideHeaders, layout.hasZeros);
}

}  // namespace

void lowerBlockedProduct(const Node& node, const BlockedConstant& weights, Lowering& lowering) {
  const View a = lowering.input(node.operand(0), Layout::Rows);
  const auto epilogue = epilogueTable(node, lowering);
  const View y = lowering.output(node.result(), Layout::Rows, {Epilogue::kResidual});
  const OperandOffset left = lowering.read(a);
  const OperandOffset result = lowering.write(y);
  if (weights.layout.format == cpu::BlockFormat::Float32) {
    const OperandOffset right = lowering.read(storageOf(weights, lowering));
    lowering.emit(fb::CreateMatMul(lowering.flatBuffer(), left, right, result,
                                   fb::WeightLayout::Panels, epilogue));
    return;
  }
  const auto right = matrixTable(weights, lowering);
  lowering.emit(fb::CreateBlockedMatMul(lowering.flatBuffer(), left, right, result, epilogue,
                                        weights.roundsInputs));
}

void lowerPrimitive(const Node& /*node*/, const BlockedConstant& /*op*/, Lowering& /*lowering*/) {
  // Like a Constant, it becomes weights where it is used.
}

void lowerPrimitive(const Node& node, const GatherColumns& /*op*/, Lowering& lowering) {
  const View indices = lowering.input(node.operand(1), Layout::Dense);
  const View y = lowering.output(node.result(), Layout::Dense);
  const auto matrix = matrixTable(*producedBy<BlockedConstant>(node.operand(0)), lowering);
  const OperandOffset positions = lowering.read(indices);
  lowering.emit(
      fb::CreateGatherColumns(lowering.flatBuffer(), matrix, positions, lowering.write(y)));
}

}  // namespace rlx::compiler
