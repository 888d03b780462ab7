// ONNX's Slice with bounds that are data. Its length depends on them, since it is cut short at the
// ends of an axis. Where that provably can't happen, or where the next node would then fail, the
// length is known and the bounds need not become symbols.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "compiler/compose/index_ranges.h"
#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// An axis that is sliced with a step of 1, from and to scalars that are not both known.
struct MovingAxis {
  int axis;
  Value start;
  Value end;
};

class MovingSlices {
 public:
  /// The slice, if its length is known and it stays inside x. Otherwise null.
  Value proven(Builder& b, Value x, const std::vector<MovingAxis>& axes);
  /// Notes that `sliced`, whose extents are symbols, is that slice of x.
  void remember(Value sliced, Value x, std::vector<MovingAxis> axes);

  // These give `sliced` again, for a node that fails unless it has its full length: with known
  // extents and a check of its starts where that is possible, and otherwise as it is.

  /// `isSqueezed` has a 1 for each axis whose extent must be 1.
  Value forSqueeze(Builder& b, Value sliced, const Shape& isSqueezed);
  Value forReshape(Builder& b, Value sliced, const Shape& target);

  IndexRanges ranges;

 private:
  struct Remembered {
    Value x;
    std::vector<MovingAxis> axes;
  };

  std::optional<Dim> lengthOf(const MovingAxis& moving);
  /// Only one that provably lies inside x.
  std::optional<Dim> provenLength(Value x, const MovingAxis& moving);
  /// A run fails unless the slice has the given shape.
  Value checked(Builder& b, const Remembered& slice, const Shape& shape);

  std::unordered_map<uint32_t, Remembered> remembered_;
};

}  // namespace rlx::compiler
