// Products with weights of few bits, and rows of tables of such weights.
#include <algorithm>
#include <array>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/microsoft/coded_matrix.h"
#include "compiler/onnx/operators/microsoft/microsoft.h"
#include "compiler/onnx/operators/standard/packed/packed.h"
#include "kernels/shape.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

int64_t sizeOf(const OnnxNode& node, std::string_view name, std::optional<int64_t> fallback = {}) {
  const int64_t size = node.integer(name, fallback);
  if (size < 1 || size > kMaxExtent) fail("{} is out of range: {}", name, size);
  return size;
}

int64_t bitsOf(const OnnxNode& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    fail("weights of {} bits are not supported, only of 2, 4 or 8", bits);
  return bits;
}

Value importMatMulNBits(const OnnxNode& node, Builder& b) {
  refuseOption(node, "weight_prepacked");
  const Dim columns = sizeOf(node, "N");
  CodedMatrix matrix{.bits = bitsOf(node),
                     .depth = sizeOf(node, "K"),
                     .blockSize = sizeOf(node, "block_size"),
                     // Levels above 1 allow inputs of 16 bits or fewer.
                     .roundsInputs = node.integer("accuracy_level", 0) > 1};
  const int64_t blocks = divideRoundingUp(matrix.depth, matrix.blockSize);
  const auto bytesOf = [&](int64_t codes) { return divideRoundingUp(codes * matrix.bits, 8); };
  // An adapter that is left out has empty weights, and adds nothing.
  const Dim isOmitted = isEqual(node.input(1).count(), 0);
  const auto table = [&](size_t index, Dim length) {
    const Value given = node.input(index);
    b.require(either(isOmitted, isEqual(given.count(), columns * length)),
              "input {} has {} elements, where {} rows of {} are needed",
              {static_cast<int64_t>(index), given.count(), columns, length});
    if (isOmitted == 0) return reshape(b, given, {columns, length});
    const Value used =
        sliceAxis(b, reshape(b, given, {given.count()}), 0, 0, select(isOmitted, 0, given.count()));
    return reshape(b, withExtent(b, used, 0, columns * length), {columns, length});
  };
  matrix.codes = table(1, Dim(blocks) * bytesOf(matrix.blockSize));
  matrix.scales = table(2, blocks);
  if (node.hasInput(3))
    matrix.zeros = table(3, node.input(3).element() == Uint8 ? bytesOf(blocks) : blocks);
  if (const Value owners = node.optionalInput(4); owners && isOmitted != 1) {
    b.require(isAtMost(matrix.depth, owners.count()), "g_idx names a block for only {} of {} rows",
              {owners.count(), matrix.depth});
    matrix.owners = sliceAxis(b, reshape(b, owners, {owners.count()}), 0, 0, matrix.depth);
  }
  Value y = multiplyCoded(b, widened(b, node.input(0)), matrix);
  if (node.hasInput(5)) y = add(b, y, widened(b, node.input(5)));
  return cast(b, y, node.input(0).element());
}

/// The numbers that bitsandbytes' codes stand for: FP4, and the quantiles of NF4.
constexpr std::array<std::array<float, 16>, 2> kBnbLevels = {{
    {0, 0.0625F / 12, 8.0F / 12, 1, 4.0F / 12, 6.0F / 12, 2.0F / 12, 3.0F / 12, 0, -0.0625F / 12,
     -8.0F / 12, -1, -4.0F / 12, -6.0F / 12, -2.0F / 12, -3.0F / 12},
    {-1, -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
     0.07958030F, 0.16093020F, 0.24611230F, 0.33791524F, 0.44070983F, 0.56261700F, 0.72295684F, 1},
}};

/// No kernel has these levels, so the plan holds the weights as floats.
Value importMatMulBnb4(const OnnxNode& node, Builder& b) {
  const int64_t kind = node.integer("quant_type");
  if (kind != 0 && kind != 1) fail("quant_type is {}, not 0 (FP4) or 1 (NF4)", kind);
  const Extents shape = {sizeOf(node, "N"), sizeOf(node, "K")};
  const int64_t count = elementCount(shape);
  const int64_t blockSize = sizeOf(node, "block_size");
  TypeRule::requireElement(node.input(1), Uint8);
  const Tensor codes = node.constantInput(1).dense();
  const std::vector<double> scales = node.constantInput(2).doubles();
  if (codes.count() < divideRoundingUp(count, 2) ||
      std::ssize(scales) < divideRoundingUp(count, blockSize)) {
    fail("{} bytes and {} scales are too few for {} weights", codes.count(), scales.size(), count);
  }
  Tensor weights = Tensor::allocate(Float32, shape);
  for (int64_t index = 0; index < count; ++index) {
    // Here the first code of a byte lies in its high bits.
    const int code = (codes.data<uint8_t>()[index / 2] >> (index % 2 == 0 ? 4 : 0)) & 15;
    weights.mutableData<float>()[index] =
        kBnbLevels[kind][code] * static_cast<float>(scales[index / blockSize]);
  }
  const Value matrix = constant(b, weights);
  const Value y = matMul(b, widened(b, node.input(0)),
                         node.flag("transB", true) ? transpose(b, matrix, {1, 0}) : matrix);
  return cast(b, y, node.input(0).element());
}

/// Only the rows that are asked for are decoded.
Value importGatherBlockQuantized(const OnnxNode& node, Builder& b) {
  const Value data = node.input(0);
  const Value scales = node.input(2);
  const int axis = node.axis("gather_axis", 0);
  const int blockedAxis = node.axis("quantize_axis", 1);
  const int64_t bits = data.element() == Uint8 ? bitsOf(node) : 8;
  if (bits < 8 && axis == data.rank() - 1) fail("it can't gather along the axis that is packed");
  Shape shape = data.shape();
  shape.back() = shape.back() * (8 / bits);
  const Dim blockSize = node.integer("block_size", 128) == 0 ? maxOf(shape[blockedAxis], 1)
                                                             : sizeOf(node, "block_size", 128);
  Shape blocks = shape;
  blocks[blockedAxis] = ceilDivide(shape[blockedAxis], blockSize);
  if (scales.rank() != data.rank())
    fail("the scales {} don't suit {}", scales.type().text(), data.type().text());

  const Term given = Term(b, node.input(1)).as(ElementType::Int64);
  const Term counted = choose(given < 0, given + given.likeDim(shape[axis]), given);
  const Term isInside = (counted >= 0) & (counted < counted.likeDim(shape[axis]));
  const Term indices = choose(isInside, counted, 0);
  const int resultAxis = blockedAxis + (blockedAxis > axis ? indices.value().rank() - 1 : 0);
  const auto rowsOf = [&](Value table, Term at, Dim unpacked) {
    const Value rows = gather(b, table, at, axis);
    return cast(b,
                bits < 8 && table.element() == Uint8 ? unpackBytes(b, rows, bits, unpacked) : rows,
                Float32);
  };
  const auto parameterOf = [&](Value table) {
    if (axis == blockedAxis)
      return rowsOf(table, indices / indices.likeDim(blockSize), blocks.back());
    return repeatAlong(b, rowsOf(table, indices, blocks.back()), resultAxis,
                       minOf(blockSize, shape[blockedAxis]), shape[blockedAxis]);
  };

  Term steps(b, rowsOf(data, indices, shape.back()));
  if (node.hasInput(3)) {
    Shape packed = blocks;
    packed.back() = ceilDivide(packed.back() * bits, 8);
    TypeRule::requireElement(node.input(3), data.element());
    steps = steps - parameterOf(reshape(b, node.input(3), packed));
  } else if (data.element() == Uint8) {
    steps = steps - (1 << (bits - 1));
  }
  const Term y = steps * parameterOf(broadcastTo(b, scales, blocks));
  // ONNX Runtime gives zeros for an index that is out of range.
  Shape flags = indices.value().shape();
  flags.resize(flags.size() + data.rank() - 1 - axis, 1);
  return choose(isInside.reshaped(flags), y, 0).as(scales.element());
}

}  // namespace

OperatorTable codedWeightOperators() {
  return {
      {kMicrosoftDomain, "GatherBlockQuantized", importGatherBlockQuantized},
      {kMicrosoftDomain, "MatMulBnb4", importMatMulBnb4},
      {kMicrosoftDomain, "MatMulNBits", importMatMulNBits},
  };
}

}  // namespace rlx::compiler
