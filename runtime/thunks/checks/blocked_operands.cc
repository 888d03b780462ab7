#include "runtime/thunks/checks/blocked_operands.h"

namespace rlx::runtime {
namespace {

bool hasRowsOf(const BoundOperand& operand, int64_t length) {
  return operand.rank > 0 && operand.shape[operand.rank - 1] == length;
}

}  // namespace

BoundBlockedMatrix::BoundBlockedMatrix(const fb::BlockedMatrix& fields, Binder& binder)
    : layout{.format = static_cast<cpu::BlockFormat>(fields.format()),
             .depth = fields.depth(),
             .columns = fields.columns(),
             .blockDepth = fields.blockDepth(),
             .wideHeaders = fields.wideHeaders(),
             .hasZeros = fields.hasZeros()} {
  require(layout.format <= cpu::BlockFormat::Int6, "a known format of weights");
  require(
      layout.depth > 0 && layout.columns > 0 && layout.depth <= kMaxBufferBytes / layout.columns,
      "a matrix of a possible size");
  require(layout.blockDepth > 0 && layout.blockDepth <= cpu::kMaxCodeBlockDepth &&
              layout.blockDepth % cpu::kMinCodeBlockDepth == 0 &&
              layout.bytesOfRows(layout.blockDepth) % cpu::kCodeLineBytes == 0,
          "blocks of a known depth");
  const BoundOperand storage = binder.denseInput(fields.storage());
  require(storage.type == ElementType::Float32 && storage.bytes() == layout.bytes(),
          "storage for the whole matrix");
  address = storage.address;
}

BlockedProductOperands::BlockedProductOperands(const fb::BlockedMatMul& fields, Binder& binder)
    : a(binder.input(fields.a())),
      b(*fields.b(), binder),
      y(binder.output(fields.y())),
      rows(y.count / b.layout.columns) {
  const int64_t depth = b.layout.depth;
  require(b.layout.format != cpu::BlockFormat::Float32, "weights in fewer than 32 bits");
  require(a.type == y.type && hasRowsOf(a, depth) && hasRowsOf(y, b.layout.columns) &&
              a.count / depth == rows,
          "rows that suit the matrix");
  constexpr int64_t kMaxFlops = int64_t{1} << 60;
  if (y.count < kMaxFlops / depth) binder.countFlops(2 * y.count * depth);
}

GatherColumnsOperands::GatherColumnsOperands(const fb::GatherColumns& fields, Binder& binder)
    : matrix(*fields.matrix(), binder) {
  const BoundOperand positions = binder.denseInput(fields.indices());
  const BoundOperand rows = binder.denseOutput(fields.y());
  const int64_t depth = matrix.layout.depth;
  require(positions.type == ElementType::Int64 && rows.type == ElementType::Float32 &&
              hasRowsOf(rows, depth) && rows.count / depth == positions.count,
          "a row for each int64 index");
  indices = positions.address;
  count = positions.count;
  y = rows.address;
}

}  // namespace rlx::runtime
