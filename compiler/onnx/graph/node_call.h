// The importer's state while it is at one node. Only control flow needs more of it than OnnxNode
// shows.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/onnx/file/model.h"
#include "compiler/onnx/graph/item.h"

namespace rlx::compiler {

class GraphImporter;
struct NodeCall;
struct Scope;

/// An attribute with any reference resolved.
struct BoundAttribute {
  std::string_view name;
  const Attribute* attribute;
  /// Where it was written, and so where a graph finds the names that it captures.
  const Scope* home;
  bool isRead = false;
};

/// The model itself, or one call of a function.
struct Frame {
  Opsets opsets;
  std::vector<BoundAttribute> attributes;
  /// Put in front of the names of its nodes.
  std::string prefix;
  /// Set for ONNX's own definition of an operator, whose nodes mean nothing to the user.
  std::shared_ptr<const Origin> origin;
};

/// One import of one graph.
struct Scope {
  const GraphSpec* graph;
  const Frame* frame;
  const Scope* parent = nullptr;     ///< Has the names that this one lacks.
  const NodeCall* caller = nullptr;  ///< Null for the main graph.
  int64_t instance = 0;              ///< Tells a caller's branches and unrolled trips apart.
  std::unordered_map<std::string_view, Item> items;
};

/// Takes a node's outputs, imports what follows the node, and gives what that leaves.
using Continuation = std::function<Items(const Items&)>;

struct NodeCall {
  GraphImporter& importer;
  const NodeSpec& spec;
  const Scope& scope;
  const Schedule& schedule;
  /// Null, unless the node threw RankConflict before. The importer must then apply it to the
  /// outputs inside each branch, and return its results in their place.
  const Continuation* continuation;
  /// Set by the importers that keep that rule. For any other, a RankConflict is final.
  bool canContinue = false;

  int opset = 0;
  Items inputs;
  size_t inputsRead = 0;
  std::vector<BoundAttribute> attributes;

  /// Null where it is absent. Either counts as reading it.
  const BoundAttribute* findAttribute(std::string_view name);
  const Item& item(size_t index);

  /// The graphs of a required attribute; there is at least one.
  const GraphSpecs& graphs(std::string_view name);
  /// Imports one of them where the builder stands, and gives its results, or what `then` makes of
  /// them.
  Items importGraph(std::string_view name, size_t position, const Items& arguments,
                    int64_t instance = 0, const Continuation* then = nullptr);
};

}  // namespace rlx::compiler
