#include "runtime/thunks/checks/attention_operands.h"

#include <algorithm>
#include <array>
#include <utility>

namespace rlx::runtime {
namespace {

Address bindKeyCount(const fb::Attention& fields, Binder& binder) {
  if (fields.keyCount() == nullptr) return {};
  const BoundOperand count = binder.input(fields.keyCount());
  require(count.type == ElementType::Int64 && count.count == 1, "one int64 as the key count");
  return count.address;
}

}  // namespace

AttentionOperands bindAttentionOperands(const fb::Attention& fields, Binder& binder) {
  const BoundOperand q = binder.input(fields.q());
  const BoundOperand k = binder.input(fields.k());
  const BoundOperand v = binder.input(fields.v());
  BoundOperand y = binder.output(fields.y());
  require(q.rank == 4 && k.rank == 4 && v.rank == 4 && y.rank == 4, "operands of rank 4");
  std::swap(y.shape[1], y.shape[2]);
  std::swap(y.strides[1], y.strides[2]);
  const cpu::AttentionShape shape{.batch = q.shape[0],
                                  .heads = q.shape[1],
                                  .keyHeads = k.shape[1],
                                  .queries = q.shape[2],
                                  .keys = k.shape[2],
                                  .depth = q.shape[3],
                                  .valueDepth = v.shape[3]};
  const auto [batch, heads, keyHeads, queries, keys, depth, valueDepth] = shape;
  require(heads == 0 || (keyHeads > 0 && heads % keyHeads == 0), "whole groups of heads");
  const auto requireRows = [&](const BoundOperand& operand, const std::array<int64_t, 4>& extents) {
    require(isFloat(operand.type) && elementSize(operand.type) <= 4, "attention of floats");
    require(std::ranges::equal(operand.extents(), extents) &&
                (extents[3] == 1 || operand.count == 0 || operand.strides[3] == 1),
            "queries, keys, values and a result that match");
  };
  requireRows(q, {batch, heads, queries, depth});
  const int64_t keyBatch = fields.keyRows() != nullptr ? k.shape[0] : batch;
  requireRows(k, {keyBatch, keyHeads, keys, depth});
  requireRows(v, {keyBatch, keyHeads, keys, valueDepth});
  requireRows(y, {batch, heads, queries, valueDepth});
  int64_t flops = 0;
  if (!__builtin_mul_overflow(2 * (q.count + y.count), keys, &flops)) binder.countFlops(flops);
  return {q, k, v, y, shape, bindKeyCount(fields, binder)};
}

}  // namespace rlx::runtime
