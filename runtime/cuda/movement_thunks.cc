// Copies, gathers, scatters, and the tensors that sizes alone define.
#include <array>
#include <vector>

#include "kernels/cpu/elementwise/axes.h"
#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cuda/movement.h"
#include "runtime/cuda/thunks.h"
#include "runtime/thunks/checks/indexed_operands.h"
#include "runtime/thunks/checks/movement_operands.h"

namespace rlx::runtime {
namespace {

using cuda::Context;

auto bindCopy(const fb::Copy& fields, Binder& binder) {
  const auto [source, sourceStrides, target] = bindCopyOperands(fields, binder);
  cuda::CopyShape shape{.extents = target.shape, .elementSize = elementSize(target.type)};
  std::array strides = {sourceStrides, target.strides};
  shape.rank = cpu::simplifyAxes(target.rank, shape.extents, strides);
  shape.sourceStrides = strides[0];
  shape.targetStrides = strides[1];
  return [shape, from = source, to = target.address](const Context& context) {
    cuda::copy(context, shape, from.get(), to.get());
  };
}

auto bindIota(const fb::Iota& fields, Binder& binder) {
  const BoundOperand target = bindTarget(fields, binder);
  return [=](const Context& context) {
    cuda::iota(context, target.address.get<int64_t>(), target.count);
  };
}

/// `values` is the thunk's own, with room for them all.
auto bindWriteDims(const fb::WriteDims& fields, Binder& binder, std::vector<int64_t>& values) {
  const BoundOperand target = bindTarget(fields, binder, values);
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

auto bindScattering(const fb::Scatter& fields, Binder& binder) {
  const IndexedOperands operands = bindScatter(fields, binder);
  require(operands.data.isDense(), "dense data to scatter into");
  const auto mode = static_cast<ScatterMode>(fields.mode());
  const cuda::Indexing indexing = indexingOf(operands, fields.tuples(), fields.axis());
  binder.needScratch(cuda::scatterScratchBytes(indexing, mode, operands.data.count));
  return [indexing, mode, at = addressesOf(operands)](const Context& context) {
    cuda::scatter(context, indexing, mode, at.indices.get(), at.picked.get(), at.data.get());
  };
}

}  // namespace

std::unique_ptr<DeviceThunk> makeDeviceMovementThunk(const fb::Thunk& thunk, CudaDevice& device) {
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
    case Kind::Scatter: return launching(thunk, device, bindScattering);
    default: return nullptr;
  }
}

}  // namespace rlx::runtime
