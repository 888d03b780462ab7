// Copies, gathers, scatters, and the tensors that sizes alone define.
#include <array>
#include <vector>

#include "kernels/cpu/elementwise/axes.h"
#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cuda/movement.h"
#include "runtime/cuda/thunks.h"
#include "runtime/thunks/checks/indexed_operands.h"

namespace rlx::runtime {
namespace {

using cuda::Context;

auto bindCopy(const fb::Copy& fields, Binder& binder) {
  const BoundOperand source = binder.input(fields.source());
  const BoundOperand target = binder.output(fields.target());
  cuda::CopyShape shape{.extents = target.shape, .elementSize = elementSize(target.type)};
  require(elementSize(source.type) == shape.elementSize, "elements of one size");
  std::array strides = {source.broadcastStrides(target.extents()), target.strides};
  shape.rank = cpu::simplifyAxes(target.rank, shape.extents, strides);
  shape.sourceStrides = strides[0];
  shape.targetStrides = strides[1];
  return [shape, from = source.address, to = target.address](const Context& context) {
    cuda::copy(context, shape, from.get(), to.get());
  };
}

auto bindIota(const fb::Iota& fields, Binder& binder) {
  const BoundOperand target = binder.denseOutput(fields.target());
  require(target.type == ElementType::Int64, "an int64 target");
  return [=](const Context& context) {
    cuda::iota(context, target.address.get<int64_t>(), target.count);
  };
}

/// `values` is the thunk's own, with room for them all.
auto bindWriteDims(const fb::WriteDims& fields, Binder& binder, std::vector<int64_t>& values) {
  const BoundOperand target = binder.denseOutput(fields.target());
  require(target.count == std::ssize(values), "an element for each value");
  for (uint32_t index = 0; index < values.size(); ++index)
    values[index] = binder.value(fields.values()->Get(index));
  cpu::convert(cpu::Isa::Baseline, ElementType::Int64, values.data(), target.type, values.data(),
               target.count);
  return [target, &values](const Context& context) {
    cuda::store(context, values.data(), target.bytes(), target.address.get());
  };
}

cuda::Indexing indexingOf(const IndexedOperands& operands, const fb::TupleIndexing* tuples,
                          int axis) {
  if (tuples != nullptr) return {.byTuples = true, .slices = operands.byTuples(*tuples)};
  return {.elements = operands.byElements(axis)};
}

template <typename Fields>
auto bindGathering(const Fields& fields, Binder& binder, const fb::TupleIndexing* tuples,
                   int axis) {
  const IndexedOperands operands = bindGather(fields, binder);
  return [indexing = indexingOf(operands, tuples, axis),
          at = addressesOf(operands)](const Context& context) {
    cuda::gather(context, indexing, at.data.get(), at.indices.get(), at.picked.get());
  };
}

auto bindScatter(const fb::Scatter& fields, Binder& binder) {
  const IndexedOperands operands{binder.denseOutput(fields.data()), binder.input(fields.indices()),
                                 binder.input(fields.updates())};
  const auto mode = static_cast<ScatterMode>(fields.mode());
  require(canScatter(mode, operands.data.type), "a mode that suits the element type");
  const cuda::Indexing indexing = indexingOf(operands, fields.tuples(), fields.axis());
  binder.needScratch(cuda::scatterScratchBytes(indexing, mode, operands.data.count));
  return [indexing, mode, at = addressesOf(operands)](const Context& context) {
    cuda::scatter(context, indexing, mode, at.indices.get(), at.picked.get(), at.data.get());
  };
}

}  // namespace

std::unique_ptr<Thunk> makeDeviceMovementThunk(const fb::Thunk& thunk, CudaDevice& device) {
  using Kind = fb::ThunkKind;
  switch (thunk.kind_type()) {
    case Kind::Copy: return launching(thunk, device, bindCopy);
    case Kind::Iota: return launching(thunk, device, bindIota);
    case Kind::WriteDims:
      return launching(thunk, device, bindWriteDims,
                       std::vector<int64_t>(thunk.kind_as_WriteDims()->values()->size()));
    case Kind::Gather:
      return launching(thunk, device, bindGathering<fb::Gather>, thunk.kind_as_Gather()->tuples(),
                       0);
    case Kind::GatherElements:
      return launching(thunk, device, bindGathering<fb::GatherElements>, nullptr,
                       thunk.kind_as_GatherElements()->axis());
    case Kind::Scatter: return launching(thunk, device, bindScatter);
    default: return nullptr;
  }
}

}  // namespace rlx::runtime
