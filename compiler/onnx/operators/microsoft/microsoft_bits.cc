// MatMulNBits. Its weights stay in blocks, unless g_idx scatters those.
#include <bit>
#include <vector>

#include "compiler/error.h"
#include "compiler/ir/ops/blocked.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/microsoft/microsoft.h"
#include "compiler/weights/block_packing.h"
#include "kernels/shape.h"

namespace rlx::compiler {
namespace {

/// Each of `columns` outputs has `depth` numbers of `bits`, in blocks that share a scale and a
/// zero.
struct Blocks {
  int64_t columns;
  int64_t depth;
  int64_t bits;
  int64_t size;

  int64_t count() const { return divideRoundingUp(depth, size); }
  int64_t bytesOf(int64_t numbers) const { return divideRoundingUp(numbers * bits, 8); }
  /// The first number of a byte lies in its low bits.
  int numberAt(const uint8_t* bytes, int64_t index) const {
    return (bytes[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
  }
};

Blocks blocksOf(const OnnxNode& node) {
  const Blocks blocks{node.integer("N"), node.integer("K"), node.integer("bits", 4),
                      node.integer("block_size")};
  if (blocks.bits != 2 && blocks.bits != 4 && blocks.bits != 8) {
    fail("weights of {} bits are not supported, only of 2, 4 or 8", blocks.bits);
  }
  for (const int64_t extent : {blocks.columns, blocks.depth, blocks.size}) {
    if (extent < 1 || extent > kMaxExtent) fail("N, K or block_size is out of range: {}", extent);
  }
  return blocks;
}

/// Input `index`, which must hold `rows` times `length` elements.
Tensor tableOf(const OnnxNode& node, size_t index, int64_t rows, int64_t length) {
  const Tensor& tensor = node.constantInput(index);
  if (tensor.count() != elementCount(Extents{rows, length})) {
    fail("input {} has {} elements, where {} rows of {} are needed", index, tensor.count(), rows,
         length);
  }
  return tensor.dense().reshaped({rows, length});
}

std::vector<double> zerosOf(const OnnxNode& node, const Blocks& blocks) {
  if (node.hasInput(3) && node.input(3).element() != ElementType::Uint8) {
    return tableOf(node, 3, blocks.columns, blocks.count()).doubles();
  }
  std::vector<double> zeros(blocks.columns * blocks.count(), 1 << (blocks.bits - 1));
  if (!node.hasInput(3)) return zeros;
  const int64_t rowBytes = blocks.bytesOf(blocks.count());
  const Tensor packed = tableOf(node, 3, blocks.columns, rowBytes);
  for (int64_t index = 0; index < std::ssize(zeros); ++index) {
    zeros[index] = blocks.numberAt(packed.data<uint8_t>() + index / blocks.count() * rowBytes,
                                   index % blocks.count());
  }
  return zeros;
}

/// The block that each position along the depth takes its scale and zero from.
std::vector<int64_t> ownersOf(const OnnxNode& node, const Blocks& blocks) {
  std::vector<int64_t> owners(blocks.depth);
  for (int64_t index = 0; index < blocks.depth; ++index) owners[index] = index / blocks.size;
  if (!node.hasInput(4)) return owners;
  owners = node.constantIntegers(4);
  const auto isOutside = [&](int64_t owner) { return owner < 0 || owner >= blocks.count(); };
  if (std::ssize(owners) < blocks.depth || std::ranges::any_of(owners, isOutside)) {
    fail("g_idx must name one of {} blocks for each of {} rows", blocks.count(), blocks.depth);
  }
  return owners;
}

/// Float32 of [columns, depth].
Tensor expandedWeights(const OnnxNode& node, const Blocks& blocks) {
  TypeRule::requireElement(node.input(1), ElementType::Uint8);
  const int64_t rowBytes = blocks.count() * blocks.bytesOf(blocks.size);
  const Tensor packed = tableOf(node, 1, blocks.columns, rowBytes);
  const std::vector<double> scales = tableOf(node, 2, blocks.columns, blocks.count()).doubles();
  const std::vector<double> zeros = zerosOf(node, blocks);
  const std::vector<int64_t> owners = ownersOf(node, blocks);
  Tensor weights = Tensor::allocate(ElementType::Float32, {blocks.columns, blocks.depth});
  auto* weight = weights.mutableData<float>();
  for (int64_t column = 0; column < blocks.columns; ++column) {
    const uint8_t* numbers = packed.data<uint8_t>() + column * rowBytes;
    const int64_t firstBlock = column * blocks.count();
    for (int64_t index = 0; index < blocks.depth; ++index) {
      const int64_t block = firstBlock + owners[index];
      *weight++ =
          static_cast<float>((blocks.numberAt(numbers, index) - zeros[block]) * scales[block]);
    }
  }
  return weights;
}

bool staysInBlocks(const OnnxNode& node, const Blocks& blocks) {
  return !node.hasInput(4) && computeTypeOf(node.input(0).element()) == ElementType::Float32 &&
         blocks.size >= cpu::kMinCodeBlockDepth &&
         std::has_single_bit(static_cast<uint64_t>(blocks.size));
}

BlockedConstant blockedWeights(const OnnxNode& node, const Blocks& blocks, int rank) {
  TypeRule::requireElement(node.input(1), ElementType::Uint8);
  const int64_t count = blocks.count();
  StoredCodes stored{.codes = tableOf(node, 1, blocks.columns, count * blocks.bytesOf(blocks.size)),
                     .scales = tableOf(node, 2, blocks.columns, count),
                     .bits = static_cast<int>(blocks.bits),
                     .blockDepth = blocks.size};
  if (node.hasInput(3)) {
    const bool isPacked = node.input(3).element() == ElementType::Uint8;
    stored.zeros = tableOf(node, 3, blocks.columns, isPacked ? blocks.bytesOf(count) : count);
  }
  // Levels above 1 allow inputs of 16 bits or fewer.
  return {.layout = layoutFor(stored, blocks.depth),
          .stored = stored,
          .roundsInputs = node.integer("accuracy_level", 0) > 1,
          .rank = rank};
}

}  // namespace

Value importMatMulNBits(const OnnxNode& node, Builder& b) {
  refuseOption(node, "weight_prepacked");
  const Blocks blocks = blocksOf(node);
  const Value x = widened(b, node.input(0));
  const Value weights = staysInBlocks(node, blocks)
                            ? b.add(blockedWeights(node, blocks, std::max(x.rank(), 2)), {})
                            : transpose(b, constant(b, expandedWeights(node, blocks)), {1, 0});
  Value y = matMul(b, x, weights);
  if (node.hasInput(5)) y = add(b, y, widened(b, node.input(5)));
  return cast(b, y, node.input(0).element());
}

}  // namespace rlx::compiler
