#include "compiler/onnx/graph/structures.h"

#include <algorithm>
#include <set>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/onnx/graph/optional_input.h"

namespace rlx::compiler {
namespace {

using Kind = DeclaredValue::Kind;

constexpr std::string_view kInputKey = "ai.rlx.input:";
constexpr std::string_view kOutputKey = "ai.rlx.output:";

void describe(Builder& b, std::string_view side, const std::string& name, std::string_view kind) {
  b.graph().info.metadata.emplace_back(std::string(side) + name, kind);
}

int64_t rankOfTensors(const DeclaredValue& sequence, const SignatureOptions& options) {
  const auto given = options.shapes.find(sequence.name);
  if (given == options.shapes.end() && !sequence.shape) return kUndeclaredRank;
  const int64_t rank = std::ssize(given != options.shapes.end() ? given->second : *sequence.shape);
  if (rank >= kMaxRank) fail("its tensors have rank {}; the limit is {}", rank, kMaxRank - 1);
  return rank;
}

void requireDistinct(const std::vector<std::string>& names, std::string_view side) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (seen.insert(name).second) continue;
    fail("the {} \"{}\" has the name that a part of another one needs\n  rename one of them", side,
         name);
  }
}

}  // namespace

bool isStructure(const DeclaredValue& input) {
  return input.kind == Kind::Sequence || input.kind == Kind::OptionalSequence ||
         input.kind == Kind::Map;
}

Item addStructureInput(Builder& b, InputTypes& types, const DeclaredValue& input,
                       const SignatureOptions& options) {
  const ElementType element = elementTypeNumbered(input.typeNumber);
  const auto anyLength = [&](const std::string& name) {
    return types.shapeOf({name, element, std::vector<ShapeEntry>{std::string()}}, {}).front();
  };
  if (input.kind == Kind::Map) {
    const ElementType key = elementTypeNumbered(input.keyTypeNumber);
    const Dim length = anyLength(input.name + ".keys");
    const Value keys = b.addInput({input.name + ".keys"}, {key, {length}});
    const Value values = b.addInput({input.name + ".values"}, {element, {length}});
    describe(b, kInputKey, input.name, "map");
    return Sequence(ListSequence{element, {keys, values}});
  }
  const std::string elements = input.name + ".elements";
  const std::string table = input.name + ".table";
  const Type tableType{ElementType::Int64, {anyLength(table), 1 + rankOfTensors(input, options)}};
  const Type elementsType{element, {anyLength(elements)}};
  if (input.kind == Kind::Sequence) {
    describe(b, kInputKey, input.name, "sequence");
    return Sequence(
        PackedSequence{b.addInput({elements}, elementsType), b.addInput({table}, tableType)});
  }
  describe(b, kInputKey, input.name, "optional sequence");
  const Item all = addOptionalInput(b, elements, elementsType);
  Item item = addOptionalInput(b, table, tableType);
  item.content = PackedSequence{std::get<Value>(all.content), std::get<Value>(item.content)};
  return item;
}

void addItemOutput(Builder& b, const std::string& name, const Item& item) {
  const bool isOptional = item.isAbsent() || item.isPresent;
  if (const auto* sequence = std::get_if<Sequence>(&item.content)) {
    const PackedSequence whole = packed(b, *sequence, highestRankOf(*sequence));
    b.addOutput(name + ".elements", whole.elements);
    b.addOutput(name + ".table", whole.table);
    describe(b, kOutputKey, name, isOptional ? "optional sequence" : "sequence");
  } else {
    b.addOutput(name, item.isAbsent() ? constant(b, Tensor::allocate(ElementType::Float32, {0}))
                                      : std::get<Value>(item.content));
    if (isOptional) describe(b, kOutputKey, name, "optional");
  }
  if (!isOptional) return;
  b.addOutput(name + ".present",
              item.isAbsent() ? scalar(b, 0, ElementType::Bool) : item.isPresent);
}

void finishStructures(ModelInfo& info, const ModelSpec& model) {
  if (!info.metadata.empty()) {
    std::vector<std::string> inputs;
    inputs.reserve(info.inputs.size());
    for (const GraphInput& input : info.inputs) inputs.push_back(input.name);
    requireDistinct(inputs, "input");
    requireDistinct(info.outputs, "output");
  }
  auto own = model.metadata;
  std::erase_if(own, [](const auto& entry) {
    return entry.first.starts_with(kInputKey) || entry.first.starts_with(kOutputKey);
  });
  info.metadata.insert(info.metadata.begin(), own.begin(), own.end());
}

MapEntries entriesOf(const Item& map) {
  const auto* list = std::get_if<ListSequence>(std::get_if<Sequence>(&map.content));
  if (list == nullptr || list->tensors.size() != 2 || list->tensors[0].rank() != 1 ||
      list->tensors[0].shape() != list->tensors[1].shape()) {
    fail("its input must be a map");
  }
  return {list->tensors[0], list->tensors[1]};
}

}  // namespace rlx::compiler
