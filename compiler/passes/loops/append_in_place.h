#pragma once

#include "compiler/compile.h"
#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// Exporters write "no limit" as a huge number of trips, which must not be reserved.
inline constexpr int64_t kMostReservedTrips = int64_t{1} << 24;

/// Gives a carry that only grows by Concat its final capacity before the loop. Each trip then
/// writes just the new part, and the carry's users read a view of what has been filled. The growth
/// must be the same on every trip, and a loop that may end early must have a modest bound. It comes
/// after `pruneLoops`, which would remove the empty carries that keep count of the lengths.
Graph appendInPlace(Graph graph, const CompileOptions& options);

/// Whether a loop that may end early has a carry to append to, but no bound on its trips that is
/// worth reserving at once.
bool lacksModestBound(const Node& node, const CompileOptions& options);

/// A tensor of no elements, through which a loop carries just a length: its first extent.
Value lengthMarker(Builder& b, Dim length);
bool isLengthMarker(const Type& type);

}  // namespace rlx::compiler
