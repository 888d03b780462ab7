// What each operator of the domain ai.rlx takes and gives. libonnx knows this of the standard ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

namespace rlx::compiler {

struct NodeCall;

enum class AttributeKind : uint8_t {
  Integer,
  Float,  ///< May be spelt as an integer.
  String,
  Integers,
  Strings,
  Graph,
  Graphs,
  NumberedGraph,  ///< Any number of them, each named by the attribute's name and a number.
};

struct AttributeSchema {
  std::string_view name;
  AttributeKind kind;
  bool isRequired = false;
};

struct Arity {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();

  size_t least;
  size_t most = least;
};

struct RlxSchema {
  std::string_view name;
  Arity inputs;
  Arity outputs;
  std::vector<AttributeSchema> attributes;
  /// Where the inputs or a body decide how many outputs there are: how many may be left off.
  size_t optionalOutputs = 0;

  /// Throws FatalError unless the node's attributes, and its numbers of inputs and outputs, suit.
  void requireConforming(const NodeCall& call) const;
  /// Throws FatalError unless the node has an output for each result that its importer made.
  void requireOutputsFor(const NodeCall& call, size_t resultCount) const;
};

const std::vector<RlxSchema>& rlxSchemas();
/// Throws FatalError where there is none.
const RlxSchema& rlxSchemaOf(std::string_view name);

}  // namespace rlx::compiler
