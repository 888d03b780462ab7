// Loops over the positions of Arrays: which axes merge, which one holds the vectors, and what is
// unrolled. All of it depends on shapes alone.
#pragma once

#include "compiler/codegen/arrays/array.h"

namespace rlx::compiler::codegen {

/// The positions of a tensor that one call of the kernel works on.
struct Domain {
  Shape shape;
  int itemAxis = -1;  ///< Along this, only the call's own items.
};

struct LoopAxis {
  Ref count;
  int64_t typicalCount = 1;
  Shape strides;  ///< One for each track.
  bool isReduced = false;
  /// How many positions a step takes. What is left over takes one narrower step or, where its
  /// count isn't constant, single ones.
  int width = 1;
};

/// A domain without its axes of extent 1, and with those merged that every track allows.
struct Space {
  Space(KernelWriter& writer, const Domain& domain, std::vector<Track> tracks,
        const std::vector<int>& reducedAxes = {});

  /// The axis along which vectors make `expression` cheapest; null if scalars do.
  LoopAxis* vectorAxis(const Expression& expression);

  std::vector<Track> tracks;
  std::vector<LoopAxis> axes;
  Refs offsets;  ///< Of each track, at the first position.
};

/// So many make 64 bytes. Processors with shorter vectors use the rest to hide latency.
int naturalLanes(const Expression& expression);

/// `axis` may be null if `lanes` is 1.
std::vector<Place> placesAt(KernelWriter& writer, const Refs& offsets, const LoopAxis* axis,
                            int lanes);
Refs movedAlong(KernelWriter& writer, Refs offsets, const LoopAxis& axis, Argument positions);

using Step = std::function<void(const Refs& offsets, const std::vector<int>& widths)>;

/// Visits the axes in row-major order. `cost` is about the statements that a step takes.
void sweep(KernelWriter& writer, std::span<const LoopAxis> axes, const Refs& offsets, int cost,
           const Step& step);

/// Stores the results of `source` in `targets`. A position is read before it is written.
void assign(KernelWriter& writer, const Domain& domain, const std::vector<Array>& targets,
            const Expression& source);

}  // namespace rlx::compiler::codegen
