#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// Exporters write "no limit" as a huge number of trips, which must not be reserved.
inline constexpr int64_t kMostReservedTrips = int64_t{1} << 24;

/// Whether a loop that may end early has a carry to append to, but no bound on its trips that is
/// worth reserving at once.
bool lacksModestBound(const Node& node);

/// A tensor of no elements, through which a loop carries just a length: its first extent.
Value lengthMarker(Builder& b, Dim length);
bool isLengthMarker(const Type& type);

}  // namespace rlx::compiler
