#include "compiler/onnx/graph/signature.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/onnx/graph/optional_input.h"
#include "compiler/onnx/graph/structures.h"
#include "compiler/signature/input_types.h"

namespace rlx::compiler {
namespace {

using Kind = DeclaredValue::Kind;

class InputDeclarer {
 public:
  InputDeclarer(GraphImporter& importer, Builder& b, const GraphSpec& graph,
                const SignatureOptions& options)
      : importer_(importer),
        b_(b),
        graph_(graph),
        options_(options),
        types_(*b.graph().dims(), options,
               [&importer](std::string_view message) { importer.notice(std::string(message)); }) {
    for (const auto& [name, shape] : options.shapes) requireInput("--shape", name);
    for (const auto& [name, tensor] : options.constants) {
      if (!graph.initializers.contains(name)) requireInput("--const", name);
    }
    for (const std::string& name : options.keptInputs) {
      if (!graph.initializers.contains(name)) requireInput("--keep-input", name);
    }
    for (const StatePair& pair : options.state) requireInput("--state", pair.input);
    for (const DeclaredValue& input : graph.inputs) {
      if (input.shape) types_.noteNames(*input.shape);
    }
  }

  /// Absent for an input that its initializer stands for, or that is unneeded and can't be typed.
  Item declare(const DeclaredValue& input, bool isNeeded) {
    ModelInfo& info = b_.graph().info;
    const bool isKept = std::ranges::count(options_.keptInputs, input.name) > 0 ||
                        std::ranges::count(options_.state, input.name, &StatePair::input) > 0;
    if (isStructure(input) && !isKept && !options_.constants.contains(input.name)) {
      return addStructureInput(b_, types_, input, options_);
    }
    std::optional<Tensor> fallback;
    if (const auto given = options_.constants.find(input.name); given != options_.constants.end()) {
      if (isKept && !options_.offeredConstants.contains(input.name)) {
        fail("--const can't name it together with --keep-input or --state");
      }
      fallback = types_.frozenValue(declared(input), given->second);
      if (!isKept) {
        info.frozenInputs.push_back(input.name);
        return constant(b_, *fallback);
      }
    }
    const auto stored = graph_.initializers.find(input.name);
    if (stored != graph_.initializers.end() && !isKept) {
      if (options_.shapes.contains(input.name)) {
        fail("its initializer makes it a constant, so --shape needs --keep-input {}", input.name);
      }
      info.initializedInputs.push_back(input.name);
      return {};
    }
    if (!fallback && stored != graph_.initializers.end())
      fallback = importer_.decode(*stored->second);
    Type type;
    try {
      type = {elementOf(input), types_.shapeOf(declared(input), fallback)};
    } catch (const CompileError&) {
      if (isNeeded || options_.shapes.contains(input.name)) throw;
      return {};
    }
    if (fallback) types_.requireFit(declared(input), *fallback, "its initializer");
    if (input.kind == Kind::OptionalTensor && !isKept)
      return addOptionalInput(b_, input.name, type);
    return b_.addInput({input.name, fallback}, type);
  }

  void requireDimsKnown() const { types_.requireDimsKnown(); }

 private:
  void requireInput(std::string_view flag, const std::string& name) const {
    std::vector<std::string> names;
    for (const DeclaredValue& input : graph_.inputs) {
      if (input.name == name) return;
      names.push_back(input.name);
    }
    fail("{} {}: the model has no input of that name\n  its inputs: {}", flag, name,
         listText(names));
  }

  static ElementType elementOf(const DeclaredValue& input) {
    if (input.kind == Kind::Untyped) fail("it has no type");
    if (isStructure(input)) fail("it is no tensor, as --const, --keep-input and --state need");
    if (input.kind == Kind::Other)
      fail("it is not a dense tensor, a sequence of those or a map of scalars");
    return elementTypeNumbered(input.typeNumber);
  }

  DeclaredInput declared(const DeclaredValue& input) {
    DeclaredInput result{input.name, elementOf(input), input.shape};
    // Optimum's merged decoders name their cache's length after the encoder's, but the first step
    // doesn't read that cache, and callers pass an empty one.
    if (result.shape && input.name.starts_with("past_key_values.") &&
        std::ranges::count(graph_.inputs, "use_cache_branch", &DeclaredValue::name) > 0) {
      std::ranges::replace(*result.shape, ShapeEntry("encoder_sequence_length"),
                           ShapeEntry("past_encoder_sequence_length"));
      types_.noteNames(*result.shape);
    }
    return result;
  }

  GraphImporter& importer_;
  Builder& b_;
  const GraphSpec& graph_;
  const SignatureOptions& options_;
  InputTypes types_;
};

bool defines(const GraphSpec& graph, const std::string& name) {
  const auto produces = [&](const NodeSpec& node) {
    return std::ranges::count(node.outputs, name) > 0;
  };
  return !name.empty() && (graph.initializers.contains(name) ||
                           std::ranges::count(graph.inputs, name, &DeclaredValue::name) > 0 ||
                           std::ranges::any_of(graph.nodes, produces));
}

void requireDefined(const GraphSpec& graph, std::string_view flag, const std::string& name) {
  if (defines(graph, name)) return;
  fail("{} {}: the model's main graph has no tensor of that name\n  its outputs: {}", flag, name,
       listText(graph.outputs));
}

}  // namespace

SignatureOptions exposeToGradient(const GraphSpec& graph, SignatureOptions options,
                                  const GradientOptions& gradient) {
  if (gradient.loss.empty()) return options;
  requireDefined(graph, "--grad", gradient.loss);
  if (options.outputs.empty()) options.outputs = graph.outputs;
  options.outputs.push_back(gradient.loss);

  std::set<std::string> known;
  for (const DeclaredValue& input : graph.inputs) known.insert(input.name);
  for (const auto& [name, tensor] : graph.initializers) known.insert(name);
  for (const std::string& name : gradient.wrt) {
    if (!known.contains(name)) {
      fail("--wrt {}: the model has no input or initializer of that name\n  it has: {}", name,
           listText({known.begin(), known.end()}));
    }
    if (options.constants.contains(name) && !options.offeredConstants.contains(name)) {
      fail("--const and --wrt can't both name \"{}\"", name);
    }
    options.keptInputs.push_back(name);
  }
  return options;
}

std::vector<std::string> chooseOutputs(const GraphSpec& graph, const SignatureOptions& options) {
  for (const std::string& name : options.outputs) requireDefined(graph, "--output", name);
  std::vector<std::string> outputs;
  std::unordered_set<std::string_view> seen;
  for (const std::string& name : options.outputs.empty() ? graph.outputs : options.outputs) {
    if (seen.insert(name).second) outputs.push_back(name);
  }
  for (const StatePair& pair : options.state) {
    if (!defines(graph, pair.output)) {
      fail("--state {}={}: the model's main graph has no tensor \"{}\"\n  its outputs: {}",
           pair.output, pair.input, pair.output, listText(graph.outputs));
    }
    if (seen.insert(pair.output).second) outputs.push_back(pair.output);
  }
  if (outputs.empty()) fail("the model has no outputs\n  name the tensors to return with --output");
  return outputs;
}

void declareInputs(GraphImporter& importer, Builder& b, Scope& scope, const Schedule& schedule,
                   const SignatureOptions& options) {
  InputDeclarer declarer(importer, b, *scope.graph, options);
  // The scope only views its names, so each must be one that the graph holds.
  const auto declare = [&](const std::string& name, const DeclaredValue& input) {
    try {
      const Item item = declarer.declare(input, schedule.lastUse.contains(input.name));
      if (!item.isAbsent()) scope.items[name] = item;
    } catch (const CompileError& error) {
      fail("input \"{}\": {}", input.name, error.what());
    }
  };
  for (const DeclaredValue& input : scope.graph->inputs) declare(input.name, input);
  for (const std::string& name : options.keptInputs) {
    const auto stored = scope.graph->initializers.find(name);
    if (stored == scope.graph->initializers.end() || scope.items.contains(name)) continue;
    declare(stored->first, {name, Kind::Tensor, stored->second->typeNumber});
  }
  for (const auto& [name, tensor] : options.constants) {
    const auto stored = scope.graph->initializers.find(name);
    if (stored == scope.graph->initializers.end() || scope.items.contains(name)) continue;
    const Extents& extents = stored->second->shape;
    declare(stored->first, {name, Kind::Tensor, stored->second->typeNumber,
                            std::vector<ShapeEntry>(extents.begin(), extents.end())});
  }
  declarer.requireDimsKnown();
}

}  // namespace rlx::compiler
