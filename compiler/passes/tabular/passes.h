// Passes for what the converters of scikit-learn and its like spell out.
#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Turns a sum of functions, each of the leaf that a row reaches in one tree, into one forest whose
/// leaves hold those functions' values. An IsolationForest is exported so.
Graph mergeTrees(Graph graph);

/// Carries one-hot rows and counts of n-grams as lists of columns, through scaling, norms and
/// joins, into products with constant weights. Where nothing else reads them they are then never
/// dense.
Graph keepSparse(Graph graph);

}  // namespace rlx::compiler
