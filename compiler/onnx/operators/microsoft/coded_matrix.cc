#include "compiler/onnx/operators/microsoft/coded_matrix.h"

#include <algorithm>
#include <bit>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/blocked.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/standard/packed/packed.h"
#include "compiler/weights/block_packing.h"

namespace rlx::compiler {
namespace {

bool isConstant(const CodedMatrix& matrix) {
  return std::ranges::all_of(Values{matrix.codes, matrix.scales, matrix.zeros, matrix.owners},
                             [](Value part) { return !part || constantOf(part) != nullptr; });
}

bool suitsBlockedKernels(const CodedMatrix& matrix) {
  return !matrix.owners && matrix.blockSize >= cpu::kMinCodeBlockDepth &&
         std::has_single_bit(static_cast<uint64_t>(matrix.blockSize));
}

BlockedConstant blocked(const CodedMatrix& matrix, int rank) {
  StoredCodes stored{.codes = *constantOf(matrix.codes),
                     .scales = *constantOf(matrix.scales),
                     .bits = static_cast<int>(matrix.bits),
                     .blockDepth = matrix.blockSize};
  if (matrix.zeros) stored.zeros = *constantOf(matrix.zeros);
  return {.layout = layoutFor(stored, matrix.depth),
          .stored = stored,
          .roundsInputs = matrix.roundsInputs,
          .rank = rank};
}

/// Float32 of [columns, depth]. The builder would not fold steps that enlarge weights so much.
Tensor expanded(const CodedMatrix& matrix) {
  const Tensor codes = constantOf(matrix.codes)->dense();
  const std::vector<double> scales = constantOf(matrix.scales)->doubles();
  const int64_t blocks = matrix.scales.dim(1).constant();
  const int64_t bits = matrix.bits;
  const auto codeAt = [bits](const Tensor& rows, int64_t row, int64_t index) {
    const uint8_t byte = rows.data<uint8_t>()[row * rows.shape()[1] + index * bits / 8];
    return (byte >> (index * bits % 8)) & ((1 << bits) - 1);
  };
  std::vector<double> zeros(scales.size(), 1 << (bits - 1));
  if (matrix.zeros && matrix.zeros.element() != ElementType::Uint8) {
    zeros = constantOf(matrix.zeros)->doubles();
  } else if (matrix.zeros) {
    const Tensor packed = constantOf(matrix.zeros)->dense();
    for (int64_t at = 0; at < std::ssize(zeros); ++at)
      zeros[at] = codeAt(packed, at / blocks, at % blocks);
  }
  const Extents owners = matrix.owners ? constantOf(matrix.owners)->integers() : Extents();
  if (std::ranges::any_of(owners, [&](int64_t owner) { return owner < 0 || owner >= blocks; })) {
    fail("g_idx must name one of {} blocks for each row", blocks);
  }
  Tensor weights = Tensor::allocate(ElementType::Float32, {codes.shape()[0], matrix.depth});
  auto* weight = weights.mutableData<float>();
  for (int64_t column = 0; column < codes.shape()[0]; ++column) {
    for (int64_t row = 0; row < matrix.depth; ++row) {
      const int64_t block =
          column * blocks + (matrix.owners ? owners[row] : row / matrix.blockSize);
      *weight++ = static_cast<float>((codeAt(codes, column, row) - zeros[block]) * scales[block]);
    }
  }
  return weights;
}

/// [columns, depth]
Value decodedInEachRun(Builder& b, const CodedMatrix& matrix, ElementType element) {
  const Dim blocks = matrix.scales.dim(1);
  const auto spread = [&](Value perBlock) {
    perBlock = cast(b, perBlock, element);
    return matrix.owners ? gather(b, perBlock, checkedIndices({b, matrix.owners}, blocks), 1)
                         : repeatAlong(b, perBlock, 1, matrix.blockSize, matrix.depth);
  };
  const Term codes = Term(b, unpackBytes(b, matrix.codes, matrix.bits, matrix.depth)).as(element);
  Value zeros = codes.like(1 << (matrix.bits - 1));
  if (matrix.zeros) {
    const bool isPacked = matrix.zeros.element() == ElementType::Uint8;
    zeros = spread(isPacked ? unpackBytes(b, matrix.zeros, matrix.bits, blocks) : matrix.zeros);
  }
  return (codes - zeros) * spread(matrix.scales);
}

}  // namespace

Value multiplyCoded(Builder& b, Value x, const CodedMatrix& matrix) {
  TypeRule::requireElement(matrix.codes, ElementType::Uint8);
  const bool isKnown = x.element() == ElementType::Float32 && isConstant(matrix);
  if (isKnown && suitsBlockedKernels(matrix)) {
    return matMul(b, x, b.add(blocked(matrix, std::max(x.rank(), 2)), {}));
  }
  const Value weights =
      isKnown ? constant(b, expanded(matrix)) : decodedInEachRun(b, matrix, x.element());
  return matMul(b, x, transpose(b, weights, {1, 0}));
}

}  // namespace rlx::compiler
