#include "compiler/ir/ops/tabular/strings.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/storage.h"
#include "compiler/ir/ops/tabular/lookup.h"
#include "compiler/ir/ops/tabular/text.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

struct StringTable {
  std::mutex mutex;
  std::deque<std::string> strings = {""};
  std::unordered_map<std::string_view, uint64_t> numbers = {{"", 0}};
};

StringTable& sharedTable() {
  static StringTable table;
  return table;
}

template <typename... Primitive>
bool isAnyOf(const Op& op) {
  return ((op.as<Primitive>() != nullptr) || ...);
}

}  // namespace

Tensor stringTensor(Extents shape, std::span<const std::string_view> strings) {
  if (elementCount(shape) != std::ssize(strings)) {
    fail("it holds {} strings, but has the shape {}", strings.size(), shapeText(shapeOf(shape)));
  }
  Tensor tensor = Tensor::allocate(String, std::move(shape));
  auto* numbers = tensor.mutableData<uint64_t>();
  StringTable& table = sharedTable();
  const std::scoped_lock lock(table.mutex);
  for (const std::string_view string : strings) {
    auto found = table.numbers.find(string);
    if (found == table.numbers.end()) {
      const uint64_t number = table.strings.size();
      found = table.numbers.emplace(table.strings.emplace_back(string), number).first;
    }
    *numbers++ = found->second;
  }
  return tensor;
}

Tensor stringVector(std::span<const std::string> strings) {
  return stringTensor({std::ssize(strings)},
                      std::vector<std::string_view>(strings.begin(), strings.end()));
}

std::vector<std::string_view> stringsOf(const Tensor& tensor) {
  const Tensor dense = tensor.dense();
  std::vector<std::string_view> strings;
  strings.reserve(dense.count());
  StringTable& table = sharedTable();
  const std::scoped_lock lock(table.mutex);
  for (const uint64_t number : std::span(dense.data<uint64_t>(), dense.count())) {
    strings.emplace_back(table.strings.at(number));
  }
  return strings;
}

Value stringScalar(Builder& b, std::string_view string) {
  return constant(b, stringTensor({}, std::span(&string, 1)));
}

void requireStringsSuit(const Op& op, const Values& operands, const Types& results) {
  const bool takesStrings = std::ranges::any_of(operands, isString);
  if (!takesStrings && std::ranges::count(results, String, &Type::element) == 0) return;
  if (isAnyOf<Constant, Unfilled, Case, Loop, MapText, SplitText, TakePieces, Lookup>(op)) return;
  if (!takesStrings) fail("it can't give strings");
  const Axes axes = op.axes(operands);
  for (size_t index = 0; index < operands.size(); ++index) {
    if (isString(operands[index]) && !axes.of(index).isMoved) {
      fail("it is given {}, and takes no strings", operands[index].type().text());
    }
  }
}

void refuseStringsOnDevice(const Graph& graph) {
  const auto refuse = [](const std::string& place) {
    fail(
        "{}: --target cuda takes no strings\n  compile for the CPU, or leave them out with "
        "--output",
        place);
  };
  const Values& parameters = graph.body().parameters;
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (isString(parameters[index])) refuse(text("input \"{}\"", graph.info.inputs[index].name));
  }
  forEachNode(graph.body(), [&](const Node& node) {
    if (std::ranges::any_of(node.results, isString)) refuse(node.origin->text());
  });
}

Value equalStrings(Builder& b, Value x, Value y) {
  return mapText(b, fb::TextFunction::Equal, {x, y});
}

Value selectStrings(Builder& b, Value condition, Value whenTrue, Value whenFalse) {
  TypeRule::requireElement(condition, Bool);
  Values rows = broadcastTogether(b, {cast(b, condition, Int32), whenFalse, whenTrue});
  const Shape shape = rows.front().shape();
  for (Value& row : rows) row = reshape(b, row, {1, product(shape)});
  return reshape(b, gatherElements(b, concat(b, {rows[1], rows[2]}, 0), rows[0], 0), shape);
}

Value rankStrings(Builder& b, Value x) {
  return mapText(b, fb::TextFunction::Rank, {x});
}

Value convertStrings(Builder& b, Value x, ElementType element) {
  if (x.element() == element) return x;
  const ElementType number = element == String ? x.element() : element;
  const bool isReal = isFloat(number) || element == Bool;
  const ElementType wide = isReal ? Float64 : computeTypeOf(number);
  if (element == String) return mapText(b, fb::TextFunction::Format, {cast(b, x, wide)});
  return cast(b, b.add(MapText{fb::TextFunction::Parse, wide}, {x}), element);
}

}  // namespace rlx::compiler
