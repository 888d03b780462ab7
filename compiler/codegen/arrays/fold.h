// Reductions and products of Arrays. The order in which terms are combined depends on shapes alone.
#pragma once

#include "compiler/codegen/arrays/sweep.h"
#include "kernels/reduction_kinds.h"

namespace rlx::compiler::codegen {

struct Fold {
  Reduction reduction = Reduction::Sum;  ///< Or Product, Max or Min.
  ElementType element;                   ///< Of the terms.
  Expression terms;
  std::vector<int> axes;
  /// `terms` has two results, which are multiplied and added in one rounding.
  bool isProduct = false;
  /// What is stored, given a result. It may be empty.
  std::function<Ref(Ref)> finish;
};

Ref identityOf(NestBuilder& builder, Reduction reduction, ElementType element);
Ref combineTerms(Reduction reduction, Ref fresh, Ref running);

/// `target` has the domain's rank. Of a float sum only a few dozen terms are added in a row, and a
/// few hundred products; such runs are then added in float64.
void fold(KernelWriter& writer, const Domain& domain, const Fold& fold, const Array& target);

}  // namespace rlx::compiler::codegen
