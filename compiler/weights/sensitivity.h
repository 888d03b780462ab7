// Tells, from the graph and the weights alone, which matrices and rows bear rounding worst.
#pragma once

#include <map>
#include <vector>

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// The [depth, columns] matrix that each of some MatMuls and Gathers reads.
using MatrixUses = std::map<const Node*, Tensor>;

struct MatrixRole {
  Tensor matrix;
  bool isMultiplied = false;  ///< Otherwise rows are only looked up in it.
  bool feedsAttention = false;
  /// How far the largest of its inputs stands out. A few neurons of a language model are thousands
  /// of times as active as the rest, and their weights give them away: this is the sum of squares
  /// of the heaviest column in the products just before, over that of a typical one.
  double heaviestInput = 0;
};

/// One for each matrix, in the order of first use.
std::vector<MatrixRole> findRoles(const Graph& graph, const MatrixUses& uses);

/// How much an error counts in each row of a finite [depth, columns] matrix, from 1 up. Training
/// leaves the rows that meet outsize inputs unusually large or small.
std::vector<float> importanceOfRows(const Tensor& matrix);

}  // namespace rlx::compiler
