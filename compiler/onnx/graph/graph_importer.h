// Walks ONNX graphs and functions, and hands each node to its importer.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "compiler/onnx/graph/moving_slices.h"
#include "compiler/onnx/graph/node_call.h"

namespace rlx::compiler {

/// What --generate knows of the tokens that a decoder is being imported for.
struct GenerationStep {
  Value mask;       ///< int64 [batch, past + count]
  Value positions;  ///< int64 [batch, count]
};

class GraphImporter {
 public:
  /// `nodeCount` is the model's size with its functions expanded. It bounds how often nodes are
  /// imported again.
  GraphImporter(const ModelSpec& model, ExternalData& files, Builder& b, const Reporter& reporter,
                int64_t nodeCount);

  /// `scope` holds the graph's inputs. Gives the schedule's outputs, or what `then` makes of them.
  Items importGraph(Scope& scope, const Schedule& schedule, const Continuation* then);

  const Tensor& decode(StoredTensor& tensor) { return tensor.decode(files_); }
  ExternalData& files() { return files_; }
  /// The same for a node however often it is imported again.
  uint32_t randomStream(const NodeCall& call);
  /// Whether a product, a convolution or a graph may be applied to what the node gives.
  bool leadsToHeavyWork(const NodeCall& call);
  /// Passes on each message once.
  void notice(const std::string& message);
  const Origin& origin() const { return *b_.origin(); }
  const std::string& inputName(size_t position) const {
    return b_.graph().info.inputs[position].name;
  }

  /// Loops whose body was found to compute its condition.
  std::unordered_set<const NodeSpec*> conditionalLoops;
  /// Nodes that threw RankChoice in vain.
  std::unordered_set<const NodeSpec*> assumedRanks;
  std::optional<GenerationStep> generation;
  MovingSlices movingSlices;

 private:
  using Finish = std::function<Items(const Scope&)>;

  /// One import of a schedule's nodes.
  struct Walk;

  // `nodes` are ascending positions in the schedule.
  Items importNodes(Scope& scope, Walk& walk, std::vector<size_t> nodes, const Finish& finish);
  Items importSunk(const Scope& scope, Walk& walk, std::span<const size_t> nodes,
                   const Finish& finish);
  std::vector<size_t> sinkUntilRanksAgree(Scope& scope, Walk& walk, std::span<const size_t> nodes,
                                          size_t maxCount);
  Items importNode(const Scope& scope, const Schedule& schedule, size_t position,
                   const Continuation* continuation);
  Items dispatch(NodeCall& call);
  Items callFunction(NodeCall& call, const FunctionSpec& function, Frame frame);
  Items expandDefinition(NodeCall& call);
  Item lookUp(const Scope& scope, std::string_view name);

  const ModelSpec& model_;
  ExternalData& files_;
  Builder& b_;
  const Reporter& reporter_;
  int64_t importsLeft_;
  std::unordered_map<std::string, uint32_t> streams_;
  std::set<std::string> notices_;
  /// The names in the main graph from which no heavy work follows.
  std::optional<std::unordered_set<std::string_view>> lightNames_;
  /// Kept alive because nodes are remembered by their addresses.
  std::vector<std::shared_ptr<const GraphSpec>> definitions_;
};

}  // namespace rlx::compiler
