// What the gathers and scatters of every target require of their operands.
#pragma once

#include <algorithm>

#include "kernels/cpu/indexing/indices.h"
#include "kernels/scatter_mode.h"
#include "runtime/execution/thunk.h"
#include "schemas/indexing_generated.h"

namespace rlx::runtime {

/// The tensor that indices address, the indices, and what they pick from it.
struct IndexedOperands {
  BoundOperand data;
  BoundOperand indices;
  BoundOperand picked;

  void requireTypes() const {
    require(indices.type == ElementType::Int32 || indices.type == ElementType::Int64,
            "int32 or int64 indices");
    require(data.type == picked.type, "elements of one type");
  }

  cpu::SliceIndexing byTuples(const fb::TupleIndexing& tuples) const {
    requireTypes();
    require(data.isDense() && indices.isDense() && picked.isDense(), "dense operands");
    require(tuples.depth() > 0, "tuples that aren't empty");
    cpu::SliceIndexing shape{.outer = data.around(tuples.axis()).outer,
                             .depth = tuples.depth(),
                             .inner = data.around(tuples.axis() + tuples.depth() - 1).inner,
                             .isBatched = tuples.batched(),
                             .element = data.type,
                             .indexType = indices.type};
    std::copy_n(data.shape.begin() + tuples.axis(), shape.depth, shape.bounds.begin());
    const int64_t lists = shape.isBatched ? std::max<int64_t>(shape.outer, 1) : 1;
    shape.positions = indices.count / shape.depth / lists;
    require(__int128_t{shape.outer} * shape.inner * shape.positions == picked.count,
            "a slice for each tuple");
    return shape;
  }

  cpu::ElementIndexing byElements(int axis) const {
    requireTypes();
    require(axis < data.rank && data.rank == indices.rank && indices.hasShapeOf(picked),
            "an element for each index");
    for (int other = 0; other < data.rank; ++other) {
      require(other == axis || indices.shape[other] <= data.shape[other],
              "indices inside the data");
    }
    return {.rank = data.rank,
            .extents = indices.shape,
            .axis = axis,
            .bound = data.shape[axis],
            .indexedStrides = data.strides,
            .indexStrides = indices.strides,
            .elementStrides = picked.strides,
            .element = data.type,
            .indexType = indices.type};
  }
};

struct IndexedAddresses {
  Address data;
  Address indices;
  Address picked;
};

inline IndexedAddresses addressesOf(const IndexedOperands& operands) {
  return {operands.data.address, operands.indices.address, operands.picked.address};
}

template <typename Fields>
IndexedOperands bindGather(const Fields& fields, Binder& binder) {
  return {binder.input(fields.data()), binder.input(fields.indices()),
          binder.output(fields.result())};
}

/// Also checks the mode, so that it may be cast to ScatterMode.
inline IndexedOperands bindScatter(const fb::Scatter& fields, Binder& binder) {
  const IndexedOperands operands{binder.output(fields.data()), binder.input(fields.indices()),
                                 binder.input(fields.updates())};
  require(canScatter(static_cast<ScatterMode>(fields.mode()), operands.data.type),
          "a mode that suits the element type");
  return operands;
}

}  // namespace rlx::runtime
