#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// The only way that nodes enter a graph. Adding one infers its types, records what that assumed,
/// folds constants, follows Dims through small integer tensors, applies the primitive's exact
/// simplifications and reuses an equal earlier node. So the value that comes back may be of any
/// origin. The functions in ops/ are the usual way to call it.
class Builder {
 public:
  /// Whether a node that defines symbols may be folded away. A pass can't allow it: later nodes
  /// already use the symbols.
  enum class Symbols : uint8_t { Foldable, Kept };

  explicit Builder(Graph& graph, Symbols symbols = Symbols::Foldable);

  Graph& graph() { return graph_; }
  Dim newSymbol(Range range = {0, kMaxExtent}) { return graph_.dims()->symbol({}, range); }

  /// Later nodes are attributed to `origin`.
  void setOrigin(std::shared_ptr<const Origin> origin) { origin_ = std::move(origin); }
  const std::shared_ptr<const Origin>& origin() const { return origin_; }

  Value addInput(GraphInput input, Type type);
  void addOutput(std::string name, Value value);

  /// Throws CompileError where the operands don't suit the primitive.
  Values addNode(const Op& op, const Values& operands, Regions regions = {});
  /// For a primitive with one result.
  Value add(const Op& op, const Values& operands) { return addNode(op, operands).front(); }
  /// Returns the new node, or the equal one that was there.
  const Node& addNodeWithoutResults(const Op& op, const Values& operands);

  /// As TypeRule::require. A run that enters the current region checks it.
  void require(Dim condition, std::string_view message, Shape arguments = {});

  /// Builds a region nested in the current one: `body` adds its nodes and returns its results.
  /// Should `body` throw, nothing of the region remains.
  std::unique_ptr<Region> buildRegion(const Types& parameters,
                                      const std::function<Values(const Values&)>& body);

 private:
  struct Scope {
    Region* region;
    std::unordered_map<std::string, const Node*> nodesByKey;
  };

  Values append(const Op& op, const Values& operands, Regions regions, Types types);

  Graph& graph_;
  Symbols symbols_;
  std::shared_ptr<const Origin> origin_;
  std::vector<Scope> scopes_;
  const Node* lastNode_ = nullptr;
};

}  // namespace rlx::compiler
