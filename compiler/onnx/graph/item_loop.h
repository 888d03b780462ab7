#pragma once

#include <functional>

#include "compiler/onnx/graph/item.h"

namespace rlx::compiler {

/// What a trip gives, or the whole loop with its rows stacked.
struct LoopResults {
  Items carries;
  Values rows;
};

using ItemLoopBody = std::function<LoopResults(Value trip, const Items& carries)>;

/// As buildLoop, with carries that may be sequences and optionals. The body gives as many carries
/// as it takes, and is called again each time that one turns out to need a more general form.
LoopResults buildItemLoop(Builder& b, Dim maxTrips, bool conditional, const Items& carries,
                          const ItemLoopBody& body);

}  // namespace rlx::compiler
