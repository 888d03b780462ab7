// A function of scalars, applied to whole tensors.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compiler/compose/combiner.h"
#include "kernels/program.h"

namespace rlx::compiler {

/// A body of elementwise nodes is replayed on the tensors themselves, and fuses like any other such
/// chain. Any other body runs in a loop over the elements.
class ScalarBody {
 public:
  /// Adds the body's nodes, for these scalars.
  using Import = std::function<Values(const Values& scalars)>;

  /// It may be applied wherever the values that are visible now still are. `name` is what errors
  /// call it.
  ScalarBody(Builder& b, std::string name, Import import,
             const std::vector<ElementType>& parameters);

  /// Throws CompileError unless the body gives exactly these types.
  void requireResults(const std::vector<ElementType>& elements) const;

  /// The arguments broadcast together, and each result has their common shape.
  Values apply(const Values& arguments) const;

  /// Whether that result is `function` of those two parameters, in that order.
  bool computes(size_t result, Function function, size_t first, size_t second) const;
  bool returnsParameter(size_t result, size_t parameter) const;

  /// The body on scalar parameters. It never becomes part of the graph.
  const Region& trace() const { return *trace_; }
  bool isElementwise() const { return isElementwise_; }

 private:
  Values replay(const Values& arguments) const;
  Values applyInLoop(const Values& arguments, const Shape& shape) const;

  Builder& b_;
  std::string name_;
  Import importOn_;
  std::unique_ptr<Region> trace_;
  bool isElementwise_;
};

/// From a body that takes the left tuple's scalars and then the right one's.
Combiner combinerFor(Builder& b, std::string name, ScalarBody::Import import,
                     const Values& tensors);

}  // namespace rlx::compiler
