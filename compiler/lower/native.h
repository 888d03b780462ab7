#pragma once

#include <optional>
#include <vector>

#include "compiler/codegen/kernel.h"
#include "compiler/lower/lowering.h"

namespace rlx::compiler {

/// Gives thunks their machine code, and the plan its images.
class NativeLowering {
 public:
  explicit NativeLowering(Lowering& lowering) : lowering_(lowering) {}

  // Each of these is called once the node's results are placed, and before any of its regions is
  // lowered. It concerns the next thunk.

  void addToElementwise(const Node& node);
  /// With `carriesAreInPlace`, their first values have been put where their results lie.
  void addToLoop(const Node& node, bool carriesAreInPlace);
  void addToGroup(const Node& node, int itemAxis);

  /// The entry that runs the program of the node's epilogue on these inputs, or -1 for none.
  int32_t addToEpilogue(const Node& node, const std::vector<View>& inputs);

  /// Compiles all that was added.
  void finish();

 private:
  struct Request {
    int itemAxis = -1;
    Dim applies = 1;
    bool carriesAreInPlace = false;
  };

  bool isWanted() const;
  /// False if the code would be too long.
  bool add(const Node& node, const Request& request);
  /// Empty if the plan would have more than `mostStatements` with it.
  std::optional<uint32_t> entryOf(codegen::Nest nest, size_t mostStatements);
  void attach(const codegen::Kernel& kernel, uint32_t entry, const std::vector<View>& outputs);

  Lowering& lowering_;
  std::vector<codegen::Nest> nests_;
  std::vector<bool> keepsOrder_;  ///< For each nest.
  size_t statements_ = 0;
};

}  // namespace rlx::compiler
