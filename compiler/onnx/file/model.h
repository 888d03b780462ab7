// An ONNX model in plain structs. Protobuf's headers are slow to compile, so only the two files
// that make these include them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/ir/tensor.h"
#include "compiler/onnx/file/stored_tensor.h"
#include "compiler/onnx/graph/schedule.h"
#include "compiler/reporter.h"
#include "compiler/signature/signature_options.h"

namespace rlx::compiler {

struct DeclaredValue {
  enum class Kind : uint8_t {
    Untyped,
    Tensor,
    OptionalTensor,
    Sequence,
    OptionalSequence,
    Map,
    Other
  };

  std::string name;
  Kind kind = Kind::Untyped;
  int32_t typeNumber = 0;  ///< Like the shape, of a sequence's tensors or a map's values.
  /// Empty where the rank isn't declared. An unknown extent is an empty name.
  std::optional<std::vector<ShapeEntry>> shape;
  int32_t keyTypeNumber = 0;  ///< Of a map.
};

using GraphSpecs = std::vector<std::shared_ptr<const GraphSpec>>;

struct Attribute {
  std::string name;
  /// Not empty where the value is that of this attribute of the enclosing function.
  std::string reference;
  std::variant<std::monostate, int64_t, double, std::string, std::shared_ptr<StoredTensor>,
               std::vector<int64_t>, std::vector<double>, std::vector<std::string>, GraphSpecs>
      value;
  /// The AttributeProto, kept only where libonnx may need it to write an operator's definition.
  std::string serialized;
};

struct NodeSpec {
  std::string name;
  std::string domain;  ///< Empty for ONNX's own.
  std::string opType;
  std::string overload;
  std::vector<std::string> inputs;  ///< An absent one is empty, as is an absent output.
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  /// It calls the application, so it is needed whether or not its outputs are.
  bool hasEffect = false;

  /// Its name or, lacking one, that of its first output.
  const std::string& label() const { return name.empty() && !outputs.empty() ? outputs[0] : name; }
  bool hasGraphs() const {
    return std::ranges::any_of(attributes, [](const Attribute& attribute) {
      return std::holds_alternative<GraphSpecs>(attribute.value);
    });
  }
  /// As "Relu" or "ai.rlx.Sample".
  std::string qualifiedType() const { return domain.empty() ? opType : domain + "." + opType; }
};

/// Never moved once it is made: its schedule points into it.
struct GraphSpec {
  std::vector<DeclaredValue> inputs;
  std::vector<std::string> outputs;
  std::vector<NodeSpec> nodes;
  std::unordered_map<std::string, std::shared_ptr<StoredTensor>> initializers;
  /// For all of its outputs. That of the main graph depends on the options, so it is left empty.
  Schedule schedule;
};

/// The version of each domain.
using Opsets = std::map<std::string, int, std::less<>>;

struct FunctionSpec {
  std::shared_ptr<const GraphSpec> body;
  std::vector<Attribute> defaults;
  Opsets opsets;
};

struct ModelSpec {
  std::shared_ptr<const GraphSpec> graph;
  Opsets opsets;
  /// By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, FunctionSpec, std::less<>> functions;
  std::vector<std::pair<std::string, std::string>> metadata;

  /// Null unless the node calls one of the model's own functions.
  const FunctionSpec* functionFor(const NodeSpec& node) const {
    const auto found = functions.find(std::tie(node.domain, node.opType, node.overload));
    return found != functions.end() ? &found->second : nullptr;
  }
};

}  // namespace rlx::compiler
