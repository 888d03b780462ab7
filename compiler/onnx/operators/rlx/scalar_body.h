// A graph attribute over scalars, applied to whole tensors.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/compose/combiner.h"
#include "compiler/onnx/graph/node.h"
#include "kernels/program.h"

namespace rlx::compiler {

/// A body of elementwise nodes is replayed on the tensors themselves, and fuses like any other such
/// chain. Any other body runs in a loop over the elements.
class ScalarBody {
 public:
  /// It may be applied wherever the values that are visible now still are.
  ScalarBody(const OnnxNode& node, Builder& b, std::string attribute,
             const std::vector<ElementType>& parameters);

  /// Throws CompileError unless the body gives exactly these types.
  void requireResults(const std::vector<ElementType>& elements) const;

  /// The arguments broadcast together, and each result has their common shape.
  Values apply(const Values& arguments) const;

  /// Whether that result is `function` of those two parameters, in that order.
  bool computes(size_t result, Function function, size_t first, size_t second) const;
  bool returnsParameter(size_t result, size_t parameter) const;

 private:
  Values importOn(const Values& scalars) const;
  Values replay(const Values& arguments) const;
  Values applyInLoop(const Values& arguments, const Shape& shape) const;

  const OnnxNode& node_;
  Builder& b_;
  std::string attribute_;
  /// The body on scalar parameters. It never becomes part of the graph.
  std::unique_ptr<Region> trace_;
  bool isElementwise_;
};

/// From a body that takes the left tuple's scalars and then the right one's.
Combiner importCombiner(const OnnxNode& node, Builder& b, const std::string& attribute,
                        const Values& tensors);

}  // namespace rlx::compiler
