#pragma once

#include <vector>

#include "compiler/ir/ops/views.h"

namespace rlx::compiler::stablehlo {

/// As `transpose`, but it is a reshape where only axes of extent 1 move.
Value permuted(Builder& b, Value x, const Permutation& permutation);

/// x at that rank, with each of its axes where `axes` says, and extents of 1 elsewhere.
Value placeAxes(Builder& b, Value x, const std::vector<int>& axes, int rank);

/// The axes below `rank` that are in neither list.
std::vector<int> otherAxes(int rank, const std::vector<int>& first,
                           const std::vector<int>& second = {});
std::vector<int> joined(std::vector<int> first, const std::vector<int>& second,
                        const std::vector<int>& third = {});

Value reversed(Builder& b, Value x, const std::vector<int>& axes);

/// 0, 1, 2 and so on along one axis of `shape`.
Value countAlong(Builder& b, const Shape& shape, int axis, ElementType element);

/// As stablehlo.pad: negative edges cut.
Value padded(Builder& b, Value x, Value fill, const Shape& before, const Shape& after,
             const Extents& interior);

/// Throws CompileError unless they are all constants of at least `least`.
Extents fixedSizes(const Shape& sizes, int64_t least, std::string_view what);

}  // namespace rlx::compiler::stablehlo
