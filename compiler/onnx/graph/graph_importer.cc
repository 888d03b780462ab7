#include "compiler/onnx/graph/graph_importer.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "compiler/ir/ops/constants.h"
#include "compiler/onnx/file/schema.h"
#include "compiler/onnx/file/support.h"
#include "compiler/onnx/graph/dependencies.h"
#include "compiler/onnx/graph/errors.h"
#include "compiler/onnx/graph/short_extents.h"
#include "compiler/onnx/operators/microsoft/microsoft_schemas.h"
#include "compiler/onnx/operators/rlx/rlx_schemas.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// The most nodes that are sunk into the branches of one If.
constexpr size_t kMaxSunkNodes = 4096;
/// The same for a RankChoice, which can do without.
constexpr size_t kMaxChoiceNodes = 24;
/// Loop bodies and sunk nodes are imported several times, and nesting multiplies that.
constexpr int64_t kImportsPerNode = 32;
constexpr int64_t kSpareImports = 400'000;

void bindOutputs(Scope& scope, const NodeSpec& node, const Schedule& schedule,
                 const Items& outputs) {
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    const std::string& name = node.outputs[index];
    if (!schedule.lastUse.contains(name)) continue;
    if (index >= outputs.size()) {
      const Origin origin{scope.frame->prefix + node.label(), node.qualifiedType()};
      throw CompileError(text("{}: it has no output {}, but the model uses that as \"{}\"",
                              origin.text(), index, name),
                         true);
    }
    scope.items[name] = outputs[index];
  }
}

std::vector<BoundAttribute> bindAttributes(const NodeSpec& node, const Scope& scope) {
  std::vector<BoundAttribute> bound;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      bound.push_back({attribute.name, &attribute, &scope});
      continue;
    }
    const std::vector<BoundAttribute>& given = scope.frame->attributes;
    const auto found = std::ranges::find(given, attribute.reference, &BoundAttribute::name);
    if (found != given.end()) bound.push_back({attribute.name, found->attribute, found->home});
  }
  return bound;
}

/// Of an operator that has no schema at its opset, only what its importer has read is known. Those
/// of our own operators read all that applies, as branch_2 doesn't without branch_1.
SchemaFacts knownOf(const NodeCall& call) {
  std::optional<SchemaFacts> schema = findMicrosoftSchema(call.spec);
  if (!schema && call.spec.domain != kRlxDomain) schema = findSchema(call.spec, call.opset);
  return schema.value_or(SchemaFacts{.maxInputs = call.inputsRead});
}

/// What an importer ignored must at least be known to the operator. An `axes` attribute at an opset
/// that takes the axes as an input, say, would otherwise change the answer in silence.
void requireNothingForeign(const NodeCall& call) {
  const auto isIgnored = [](const BoundAttribute& attribute) {
    return !attribute.isRead && !attribute.name.starts_with("_");
  };
  size_t inputCount = call.inputs.size();
  while (inputCount > 0 && call.inputs[inputCount - 1].isAbsent()) --inputCount;
  if (inputCount <= call.inputsRead && std::ranges::none_of(call.attributes, isIgnored)) return;

  const SchemaFacts schema = knownOf(call);
  if (inputCount > schema.maxInputs) {
    const std::vector<std::string>& names = call.spec.inputs;
    const auto first = std::find_if(names.begin() + static_cast<ptrdiff_t>(schema.maxInputs),
                                    names.end(), [](const auto& name) { return !name.empty(); });
    fail("it has {} inputs, but takes at most {} in opset {}, so \"{}\" is unknown to it",
         inputCount, schema.maxInputs, call.opset, *first);
  }
  for (const BoundAttribute& attribute : call.attributes) {
    if (isIgnored(attribute) && std::ranges::count(schema.attributes, attribute.name) == 0) {
      fail("it takes no attribute \"{}\" in opset {}", attribute.name, call.opset);
    }
  }
}

Items itemsOf(Value value) {
  return {value};
}

Items itemsOf(const Values& values) {
  return {values.begin(), values.end()};
}

Items itemsOf(Items items) {
  return items;
}

std::string locatedMessage(const CompileError& error, const Origin& origin) {
  return error.located() ? error.what() : text("{}: {}", origin.text(), error.what());
}

}  // namespace

GraphImporter::GraphImporter(const ModelSpec& model, ExternalData& files, Builder& b,
                             const Reporter& reporter, int64_t nodeCount)
    : model_(model),
      files_(files),
      b_(b),
      reporter_(reporter),
      importsLeft_(kSpareImports + kImportsPerNode * nodeCount) {}

struct GraphImporter::Walk {
  const Schedule& schedule;
  std::optional<Dependencies> dependencies;  ///< Found only once a rank is open.
};

Items GraphImporter::importGraph(Scope& scope, const Schedule& schedule, const Continuation* then) {
  const std::shared_ptr<const Origin> origin = b_.origin();
  Walk walk{schedule};
  Positions nodes(schedule.nodes.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  Items results = importNodes(scope, walk, std::move(nodes), [&](const Scope& last) {
    Items outputs;
    for (const std::string_view name : schedule.outputs) outputs.push_back(lookUp(last, name));
    return then != nullptr ? (*then)(outputs) : outputs;
  });
  b_.setOrigin(origin);
  return results;
}

Items GraphImporter::importNodes(Scope& scope, Walk& walk, Positions nodes, const Finish& finish) {
  const Schedule& schedule = walk.schedule;
  std::span<size_t> pending = nodes;
  // False if sinking didn't help.
  const auto sink = [&](size_t maxCount) {
    const Positions sunk = sinkUntilRanksAgree(scope, walk, pending, maxCount);
    if (sunk.empty()) return false;
    // Those that were passed over close up towards the end.
    std::ignore = std::remove_if(
        std::make_reverse_iterator(std::ranges::upper_bound(pending, sunk.back())), pending.rend(),
        [&](size_t node) { return std::ranges::binary_search(sunk, node); });
    pending = pending.subspan(sunk.size());
    return true;
  };
  while (!pending.empty()) {
    const NodeSpec& node = *schedule.nodes[pending.front()];
    try {
      bindOutputs(scope, node, schedule, importNode(scope, schedule, pending.front(), nullptr));
      pending = pending.subspan(1);
    } catch (const RankChoice&) {
      if (!sink(kMaxChoiceNodes)) assumedRanks.insert(&node);
    } catch (const RankConflict&) {
      if (sink(kMaxSunkNodes)) continue;
      // What comes after this graph may yet make the ranks agree.
      if (pending.size() > kMaxSunkNodes) throw;
      return importSunk(scope, walk, pending, finish);
    }
  }
  return finish(scope);
}

/// Imports the first node, with the others and `finish` inside each of its branches.
Items GraphImporter::importSunk(const Scope& scope, Walk& walk, std::span<const size_t> nodes,
                                const Finish& finish) {
  const Continuation rest = [&](const Items& outputs) {
    Scope inner{scope.graph, scope.frame, &scope, scope.caller, scope.instance};
    bindOutputs(inner, *walk.schedule.nodes[nodes.front()], walk.schedule, outputs);
    return importNodes(inner, walk, {nodes.begin() + 1, nodes.end()}, finish);
  };
  return importNode(scope, walk.schedule, nodes.front(), &rest);
}

/// Sinks ever more of what depends on the first node into its branches. Gives the nodes that it has
/// imported so, which are none if no part of them will do.
Positions GraphImporter::sinkUntilRanksAgree(Scope& scope, Walk& walk,
                                             std::span<const size_t> nodes, size_t maxCount) {
  if (!walk.dependencies) walk.dependencies.emplace(walk.schedule);
  Followers followers(model_, *walk.dependencies, nodes);
  while (followers.grow(maxCount)) {
    Positions sunk = followers.positions();
    const std::vector<std::string_view> live = walk.dependencies->leaving(sunk);
    try {
      const Items items = importSunk(scope, walk, sunk, [&](const Scope& last) {
        Items found;
        for (const std::string_view name : live) found.push_back(lookUp(last, name));
        return found;
      });
      for (size_t index = 0; index < live.size(); ++index) scope.items[live[index]] = items[index];
      return sunk;
    } catch (const RankConflict&) {
      continue;
    }
  }
  return {};
}

Items GraphImporter::importNode(const Scope& scope, const Schedule& schedule, size_t position,
                                const Continuation* continuation) {
  const NodeSpec& spec = *schedule.nodes[position];
  const Frame& frame = *scope.frame;
  const std::shared_ptr<const Origin> origin =
      frame.origin ? frame.origin
                   : std::make_shared<Origin>(frame.prefix + spec.label(), spec.qualifiedType());
  b_.setOrigin(origin);
  NodeCall call{*this, spec, scope, schedule, continuation};
  try {
    if (--importsLeft_ < 0) {
      throw FatalError(
          "typing the model's nested loops and branches takes too many attempts\n"
          "  fix the sizes that they depend on with --dim or --shape");
    }
    for (const std::string& name : spec.inputs) {
      call.inputs.push_back(name.empty() ? Item() : lookUp(scope, name));
    }
    call.attributes = bindAttributes(spec, scope);
    Items outputs = dispatch(call);
    for (Item& output : outputs) {
      if (output.isTensor()) output = withShortExtents(b_, output.tensor());
    }
    return outputs;
  } catch (const FatalError& error) {
    throw FatalError(locatedMessage(error, *origin), true);
  } catch (const RankConflict& error) {
    if (call.canContinue) throw RankConflict(locatedMessage(error, *origin), true);
    throw CompileError(locatedMessage(error, *origin), true);
  } catch (const CompileError& error) {
    throw CompileError(locatedMessage(error, *origin), true);
  }
}

Items GraphImporter::dispatch(NodeCall& call) {
  const NodeSpec& spec = call.spec;
  if (const FunctionSpec* function = model_.functionFor(spec)) {
    return callFunction(call, *function, {.prefix = b_.origin()->name + "/"});
  }
  call.opset = opsetOf(spec.domain, call.scope.frame->opsets);
  const OperatorEntry* entry = findOperator(spec.domain, spec.opType);
  if (entry == nullptr) return expandDefinition(call);
  const RlxSchema* schema = spec.domain == kRlxDomain ? &rlxSchemaOf(spec.opType) : nullptr;
  if (schema != nullptr) schema->requireConforming(call);
  // These share importers with operators that take more, so reading something doesn't justify it.
  if (spec.domain == kMicrosoftDomain) requireNothingForeign(call);
  Items outputs = std::visit([&](auto importer) { return itemsOf(importer(OnnxNode(call), b_)); },
                             entry->importer);
  if (schema != nullptr) schema->requireOutputsFor(call, outputs.size());
  requireNothingForeign(call);
  return outputs;
}

Items GraphImporter::expandDefinition(NodeCall& call) {
  const std::optional<SchemaFacts> schema = findSchema(call.spec, call.opset);
  if (!schema || !schema->hasDefinition) {
    throw FatalError(text("it needs the unsupported operator {}", call.spec.qualifiedType()));
  }
  Values inputs;
  for (const Item& item : call.inputs) inputs.push_back(item.isAbsent() ? Value() : item.tensor());
  std::vector<std::pair<std::string_view, const Attribute*>> attributes;
  attributes.reserve(call.attributes.size());
  for (const BoundAttribute& bound : call.attributes) {
    attributes.emplace_back(bound.name, bound.attribute);
  }
  const FunctionSpec definition = definitionOf(call.spec, call.opset, inputs, attributes);
  definitions_.push_back(definition.body);
  return callFunction(call, definition, {.origin = b_.origin()});
}

Items GraphImporter::callFunction(NodeCall& call, const FunctionSpec& function, Frame frame) {
  const GraphSpec& body = *function.body;
  const std::vector<std::string>& given = call.spec.outputs;
  if (call.inputs.size() > body.inputs.size() || given.size() > body.outputs.size()) {
    fail("it has {} inputs and {} outputs, but its function has only {} and {}", call.inputs.size(),
         given.size(), body.inputs.size(), body.outputs.size());
  }
  Scope scope{.graph = &body, .frame = &frame, .caller = &call};
  frame.opsets = function.opsets;
  frame.opsets.insert(call.scope.frame->opsets.begin(), call.scope.frame->opsets.end());
  // The first attribute of a name is the one that counts.
  frame.attributes = call.attributes;
  for (const Attribute& fallback : function.defaults) {
    frame.attributes.push_back({fallback.name, &fallback, &scope});
  }
  for (size_t index = 0; index < body.inputs.size(); ++index) {
    scope.items[body.inputs[index].name] = call.item(index);
  }

  std::vector<size_t> used;
  std::vector<std::string> usedNames;
  for (size_t index = 0; index < given.size(); ++index) {
    if (!call.schedule.lastUse.contains(given[index])) continue;
    used.push_back(index);
    usedNames.push_back(body.outputs[index]);
  }
  const Continuation spread = [&](const Items& results) {
    Items outputs(given.size());
    for (size_t index = 0; index < used.size(); ++index) outputs[used[index]] = results[index];
    return call.continuation != nullptr ? (*call.continuation)(outputs) : outputs;
  };
  call.canContinue = true;
  if (used.size() == body.outputs.size()) return importGraph(scope, body.schedule, &spread);
  return importGraph(scope, scheduleOf(body, usedNames), &spread);
}

Item GraphImporter::lookUp(const Scope& scope, std::string_view name) {
  for (const Scope* outer = &scope; outer != nullptr; outer = outer->parent) {
    if (const auto found = outer->items.find(name); found != outer->items.end())
      return found->second;
    // A sunk stretch shares its graph with its parent, whose inputs override initializers.
    if (outer->parent != nullptr && outer->parent->graph == outer->graph) continue;
    const auto stored = outer->graph->initializers.find(std::string(name));
    if (stored != outer->graph->initializers.end()) return constant(b_, decode(*stored->second));
  }
  throw FatalError(text("no input, initializer or node defines the tensor \"{}\"", name));
}

uint32_t GraphImporter::randomStream(const NodeCall& call) {
  std::string path;
  for (const NodeCall* outer = &call; outer != nullptr; outer = outer->scope.caller) {
    for (const std::string& name : outer->spec.outputs) path += text("{}:{}", name.size(), name);
    path += text("/{}/", outer->scope.instance);
  }
  return streams_.emplace(path, streams_.size()).first->second;
}

bool GraphImporter::leadsToHeavyWork(const NodeCall& call) {
  // What follows a nested graph or a function isn't in sight.
  if (call.scope.caller != nullptr) return true;
  if (!lightNames_) lightNames_ = namesBeforeLightWork(model_, call.schedule);
  return !lightNames_->contains(call.spec.outputs.front());
}

void GraphImporter::notice(const std::string& message) {
  if (reporter_.notice && notices_.insert(message).second) reporter_.notice(message);
}

}  // namespace rlx::compiler
