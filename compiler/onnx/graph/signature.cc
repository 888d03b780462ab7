#include "compiler/onnx/graph/signature.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"

namespace rlx::compiler {
namespace {

using Kind = DeclaredValue::Kind;

/// As `"a", "b"`, cut short where there are many.
std::string listText(const std::vector<std::string>& names) {
  constexpr size_t kMaxListed = 12;
  std::string out;
  for (size_t index = 0; index < std::min(names.size(), kMaxListed); ++index) {
    out += text("{}\"{}\"", index == 0 ? "" : ", ", names[index]);
  }
  if (names.size() > kMaxListed) out += text(" and {} more", names.size() - kMaxListed);
  return names.empty() ? "none" : out;
}

std::string declaredShapeText(const std::vector<ShapeEntry>& shape) {
  std::string out;
  for (const ShapeEntry& entry : shape) {
    const auto* name = std::get_if<std::string>(&entry);
    if (!out.empty()) out += ", ";
    if (name == nullptr) out += std::to_string(std::get<int64_t>(entry));
    if (name != nullptr) out += name->empty() ? "?" : *name;
  }
  return "[" + out + "]";
}

/// Whether the ranks agree, and the extents wherever both shapes fix them.
bool agree(const std::vector<ShapeEntry>& a, const std::vector<ShapeEntry>& b) {
  return std::ranges::equal(a, b, [](const ShapeEntry& x, const ShapeEntry& y) {
    return !std::holds_alternative<int64_t>(x) || !std::holds_alternative<int64_t>(y) || x == y;
  });
}

/// NumPy lacks these, so their arrays arrive as unsigned integers of the same width.
bool travelsAsBits(ElementType element) {
  return element >= ElementType::Bfloat16;
}

class InputDeclarer {
 public:
  InputDeclarer(GraphImporter& importer, Builder& b, const GraphSpec& graph,
                const SignatureOptions& options)
      : importer_(importer), b_(b), graph_(graph), options_(options) {
    for (const auto& [name, shape] : options.shapes) requireInput("--shape", name);
    for (const auto& [name, tensor] : options.constants) requireInput("--const", name);
    for (const std::string& name : options.keptInputs) {
      if (!graph.initializers.contains(name)) requireInput("--keep-input", name);
    }
    for (const StatePair& pair : options.state) requireInput("--state", pair.input);
    for (const DeclaredValue& input : graph.inputs) {
      if (input.shape) noteNames(*input.shape);
    }
    for (const auto& [name, shape] : options.shapes) noteNames(shape);
  }

  /// Absent for an input that its initializer stands for, or that is unneeded and can't be typed.
  Item declare(const DeclaredValue& input, bool isNeeded) {
    ModelInfo& info = b_.graph().info;
    const bool isKept = std::ranges::count(options_.keptInputs, input.name) > 0 ||
                        std::ranges::count(options_.state, input.name, &StatePair::input) > 0;
    if (const auto given = options_.constants.find(input.name); given != options_.constants.end()) {
      if (isKept) fail("--const can't name it together with --keep-input or --state");
      info.frozenInputs.push_back(input.name);
      return constant(b_, frozenValue(input, given->second));
    }
    const auto stored = graph_.initializers.find(input.name);
    if (stored != graph_.initializers.end() && !isKept) {
      if (options_.shapes.contains(input.name)) {
        fail("its initializer makes it a constant, so --shape needs --keep-input {}", input.name);
      }
      info.initializedInputs.push_back(input.name);
      return {};
    }
    std::optional<Tensor> fallback;
    if (stored != graph_.initializers.end()) fallback = importer_.decode(*stored->second);
    Type type;
    try {
      type = {elementOf(input), shapeOf(input, fallback)};
    } catch (const CompileError&) {
      if (isNeeded || options_.shapes.contains(input.name)) throw;
      return {};
    }
    if (fallback) requireFit(input, *fallback, "its initializer");
    if (input.kind == Kind::OptionalTensor) {
      importer_.notice(
          text("input \"{}\" is an optional, and the plan needs it given", input.name));
    }
    return b_.addInput({input.name, fallback}, type);
  }

  void requireDimsKnown() const {
    for (const auto& [name, bounds] : options_.dims) {
      if (names_.contains(name)) continue;
      fail("--dim {}: no input has a dimension of that name\n  the model's dimensions: {}", name,
           listText({names_.begin(), names_.end()}));
    }
  }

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

  void noteNames(const std::vector<ShapeEntry>& shape) {
    for (const ShapeEntry& entry : shape) {
      const auto* name = std::get_if<std::string>(&entry);
      if (name != nullptr && !name->empty()) names_.insert(*name);
    }
  }

  static ElementType elementOf(const DeclaredValue& input) {
    if (input.kind == Kind::Untyped) fail("it has no type");
    if (input.kind == Kind::Sequence) fail("it is a sequence, and a plan's inputs must be tensors");
    if (input.kind == Kind::Other) fail("it is not a dense tensor, as a plan's inputs must be");
    return elementTypeNumbered(input.typeNumber);
  }

  const std::vector<ShapeEntry>* entriesOf(const DeclaredValue& input) const {
    const auto given = options_.shapes.find(input.name);
    if (given != options_.shapes.end()) return &given->second;
    return input.shape ? &*input.shape : nullptr;
  }

  Shape shapeOf(const DeclaredValue& input, const std::optional<Tensor>& fallback) {
    const std::vector<ShapeEntry>* entries = entriesOf(input);
    if (entries == nullptr && fallback) return compiler::shapeOf(fallback->shape());
    if (entries == nullptr) {
      fail("the model doesn't say what rank it has\n  give its shape, as in --shape {}=Nx3x224x224",
           input.name);
    }
    if (entries->size() > kMaxRank)
      fail("its rank is {}; the limit is {}", entries->size(), kMaxRank);
    if (input.shape && !agree(*input.shape, *entries)) {
      const std::string change = text("the model declares {}, but --shape gives {}",
                                      declaredShapeText(*input.shape), declaredShapeText(*entries));
      if (input.shape->size() != entries->size()) fail("{}, which has another rank", change);
      importer_.notice(text("input \"{}\": {}", input.name, change));
    }
    Shape shape;
    for (const ShapeEntry& entry : *entries) {
      if (const auto* name = std::get_if<std::string>(&entry)) {
        shape.push_back(dimNamed(dimensionName(input.name, shape.size(), *name)));
        continue;
      }
      const int64_t extent = std::get<int64_t>(entry);
      if (extent < 0 || extent > kMaxExtent) fail("its extent {} is outside [0, 2^40]", extent);
      shape.emplace_back(extent);
    }
    return shape;
  }

  std::string dimensionName(const std::string& input, size_t axis, const std::string& declared) {
    if (declared.empty()) return newName(input, axis);
    // Optimum's merged decoders name their cache's length after the encoder's, but the first step
    // doesn't read that cache, and callers pass an empty one.
    const bool isMislabelled =
        declared == "encoder_sequence_length" && input.starts_with("past_key_values.") &&
        std::ranges::count(graph_.inputs, "use_cache_branch", &DeclaredValue::name) > 0;
    return isMislabelled ? *names_.insert("past_" + declared).first : declared;
  }

  /// For a dimension that has none, so that options and errors can refer to it.
  std::string newName(const std::string& input, size_t axis) {
    std::string name = text("{}_dim{}", input, axis);
    while (!names_.insert(name).second) name += '_';
    return name;
  }

  Dim dimNamed(const std::string& name) {
    if (const auto found = dims_.find(name); found != dims_.end()) return found->second;
    Range range{0, kMaxExtent};
    if (const auto given = options_.dims.find(name); given != options_.dims.end()) {
      range = {given->second.min, given->second.max};
      if (range.lower < 0 || range.lower > range.upper || range.upper > kMaxExtent) {
        fail("--dim {}: {}..{} is not a range within [0, 2^40]", name, range.lower, range.upper);
      }
    }
    const bool isFixed = range.lower == range.upper;
    return dims_[name] = isFixed ? Dim(range.lower) : b_.graph().dims()->symbol(name, range);
  }

  void requireFit(const DeclaredValue& input, const Tensor& tensor, std::string_view what) const {
    const std::vector<ShapeEntry>* entries = entriesOf(input);
    const std::vector<ShapeEntry> actual(tensor.shape().begin(), tensor.shape().end());
    if (tensor.type() == elementOf(input) && (entries == nullptr || agree(*entries, actual)))
      return;
    fail("it is {}{}, but {} is {}{}", nameOf(elementOf(input)),
         entries != nullptr ? declaredShapeText(*entries) : "", what, nameOf(tensor.type()),
         declaredShapeText(actual));
  }

  Tensor frozenValue(const DeclaredValue& input, Tensor tensor) {
    using enum ElementType;
    const ElementType wanted = elementOf(input);
    const ElementType given = tensor.type();
    if ((given == Float64 && wanted == Float32) || (given == Int32 && wanted == Int64)) {
      importer_.notice(
          text("input \"{}\": converted from {} to {}", input.name, nameOf(given), nameOf(wanted)));
      tensor = tensor.converted(wanted);
    } else if (travelsAsBits(wanted) && given == (elementSize(wanted) == 1 ? Uint8 : Uint16)) {
      tensor = Tensor::copyOf(wanted, tensor.shape(), tensor.dense().data());
    }
    requireFit(input, tensor, "the array that --const gives");
    return tensor;
  }

  GraphImporter& importer_;
  Builder& b_;
  const GraphSpec& graph_;
  const SignatureOptions& options_;
  std::set<std::string> names_;
  std::map<std::string, Dim> dims_;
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
    if (options.constants.contains(name)) fail("--const and --wrt can't both name \"{}\"", name);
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
  declarer.requireDimsKnown();
}

}  // namespace rlx::compiler
