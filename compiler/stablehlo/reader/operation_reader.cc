#include "compiler/stablehlo/reader/operation_reader.h"

#include <numeric>
#include <utility>

#include "compiler/error.h"

namespace rlx::compiler::stablehlo {
namespace {

bool endsBlock(std::string_view name) {
  return name == "stablehlo.return" || name == "func.return" || name == "sdy.return";
}

/// Whether it only gathers tensors and tokens, or takes one out of a tuple.
bool regroups(std::string_view name) {
  return name == "stablehlo.tuple" || name == "stablehlo.get_tuple_element" ||
         name == "stablehlo.after_all" || name == "stablehlo.create_token";
}

}  // namespace

OperationReader::Parameters OperationReader::parameters() {
  Parameters list;
  lexer_.list("(", ")", [&] {
    Parameter& parameter = list.emplace_back(lexer_.name('%'));
    lexer_.expect(":");
    parameter.type = types_.valueType();
    if (lexer_.peek() == '{') attributes_.dictionary(parameter.attributes);
    parameter.location = attributes_.location();
  });
  return list;
}

Block OperationReader::block(Parameters& parameters) {
  const Lexer::Nesting nesting(lexer_);
  lexer_.expect("{");
  if (lexer_.peek() == '^') {
    lexer_.name('^');
    if (lexer_.peek() == '(') parameters = this->parameters();
    lexer_.expect(":");
  }
  const size_t outerNames = names_.size();
  ++blockDepth_;
  Block block;
  for (const Parameter& parameter : parameters) {
    const Slots slots = newSlots(parameter.type);
    block.parameters.insert(block.parameters.end(), slots.begin(), slots.end());
    define(parameter.name, {slots});
  }
  while (readStatement(block)) ++operationCount_;
  lexer_.expect("}");
  if (--blockDepth_ == 0 && function_.isPublic) keepNames();
  for (; names_.size() > outerNames; names_.pop_back()) values_.erase(names_.back());
  return block;
}

void OperationReader::keepNames() {
  for (const auto& [name, values] : values_) {
    for (size_t index = 0; index < values.size(); ++index) {
      if (values[index].size() != 1) continue;
      const std::string full = values.size() == 1 ? std::string(name) : text("{}#{}", name, index);
      function_.namedSlots[full] = values[index].front();
    }
  }
}

Slots OperationReader::newSlots(const ValueType& type) {
  Slots slots(type.tensors.size());
  std::iota(slots.begin(), slots.end(), static_cast<Slot>(function_.types.size()));
  function_.types.insert(function_.types.end(), type.tensors.begin(), type.tensors.end());
  return slots;
}

void OperationReader::define(std::string_view name, std::vector<Slots> values) {
  if (!values_.emplace(name, std::move(values)).second) {
    lexer_.seek(lexer_.offsetOf(name));
    lexer_.fail(text("{} is defined a second time", name));
  }
  names_.push_back(name);
}

void OperationReader::use(Slots& operands) {
  const size_t start = lexer_.offset();
  const std::string_view name = lexer_.name('%');
  int64_t index = 0;
  if (lexer_.touches('#') && lexer_.accept("#")) index = lexer_.integer();
  const auto found = values_.find(name);
  if (found != values_.end() && found->second.empty()) return;
  if (found == values_.end() || index < 0 || index >= std::ssize(found->second)) {
    const std::string_view written = lexer_.textFrom(start);
    lexer_.seek(start);
    lexer_.fail(text("{} is not defined", written));
  }
  const Slots& slots = found->second[index];
  // Each use of a tuple comes with its type, which takes more bytes than it has tensors.
  operandCount_ += slots.size();
  if (operandCount_ > 2 * (start - start_)) lexer_.fail("a tuple is used as if it were a tensor");
  operands.insert(operands.end(), slots.begin(), slots.end());
}

std::vector<OperationReader::ResultGroup> OperationReader::resultGroups() {
  constexpr int64_t kMaxResults = 1 << 20;
  std::vector<ResultGroup> groups;
  if (lexer_.peek() != '%') return groups;
  lexer_.list("", "=", [&] {
    const std::string_view name = lexer_.name('%');
    const int64_t count = lexer_.accept(":") ? lexer_.integer() : 1;
    if (count < 1 || count > kMaxResults) lexer_.fail("a count of results is outside [1, 2^20]");
    groups.push_back({name, static_cast<size_t>(count)});
  });
  return groups;
}

bool OperationReader::readStatement(Block& block) {
  const std::vector<ResultGroup> groups = resultGroups();
  Draft draft{{.position = lexer_.position()}};
  for (const ResultGroup& group : groups) draft.resultCount += group.count;
  const bool isGeneric = lexer_.peek() == '"';
  if (!isGeneric && !lexer_.atWord()) lexer_.failExpecting("an operation or a return");
  std::string name = isGeneric ? lexer_.string() : std::string(lexer_.word());
  if (name == "return" || name == "call") name.insert(0, "func.");
  draft.operation.name = name;
  std::string outer = lexer_.enter(name);
  if (!endsBlock(name) && !regroups(name) && !isKnown_(name)) {
    lexer_.skipStatement();
    for (const ResultGroup& group : groups) define(group.name, {});
    block.operations.push_back(std::move(draft.operation));
  } else {
    isGeneric ? readGeneric(draft) : readUsual(draft);
    attributes_.location();
    if (endsBlock(name)) {
      block.results = std::move(draft.operation.operands);
    } else {
      const std::vector<Slots> results = finish(std::move(draft), block);
      auto next = results.begin();
      for (const auto& [groupName, count] : groups) {
        define(groupName, {next, next + static_cast<ptrdiff_t>(count)});
        next += static_cast<ptrdiff_t>(count);
      }
    }
  }
  lexer_.enter(std::move(outer));
  return !endsBlock(name);
}

std::vector<Slots> OperationReader::finish(Draft draft, Block& block) {
  Operation& operation = draft.operation;
  const ValueTypes& types = draft.type.results;
  if (draft.resultCount != types.size() && draft.resultCount > 0) {
    fail("{}: {}: it names {} results, but has the types of {}", operation.position.text(),
         operation.name, draft.resultCount, types.size());
  }
  if (operation.name == "stablehlo.get_tuple_element" && !draft.type.operands.empty()) {
    const std::vector<size_t>& sizes = draft.type.operands.front().memberSizes;
    const Attribute* index = findAttribute(operation.attributes, "index");
    if (index == nullptr || index->kind != Attribute::Kind::Integer || index->integer < 0 ||
        index->integer >= std::ssize(sizes)) {
      fail("{}: {}: its index names no member", operation.position.text(), operation.name);
    }
    if (operation.operands.size() == draft.type.operands.front().tensors.size()) {
      const size_t skipped =
          std::accumulate(sizes.begin(), sizes.begin() + index->integer, size_t{0});
      const auto first = operation.operands.begin() + static_cast<ptrdiff_t>(skipped);
      operation.operands = Slots(first, first + static_cast<ptrdiff_t>(sizes[index->integer]));
    }
  }
  // What is left of it is a copy, whose types the importer checks.
  if (regroups(operation.name)) operation.name = "stablehlo.optimization_barrier";
  std::vector<Slots> results;
  for (const ValueType& type : types) {
    const Slots& slots = results.emplace_back(newSlots(type));
    operation.results.insert(operation.results.end(), slots.begin(), slots.end());
  }
  block.operations.push_back(std::move(operation));
  return results;
}

void OperationReader::readGeneric(Draft& draft) {
  Operation& operation = draft.operation;
  lexer_.list("(", ")", [&] { use(operation.operands); });
  if (lexer_.accept("<")) {
    attributes_.dictionary(operation.attributes);
    lexer_.expect(">");
  }
  if (lexer_.peek() == '(') {
    lexer_.list("(", ")", [&] {
      Parameters labelled;
      operation.regions.push_back(block(labelled));
    });
  }
  if (lexer_.peek() == '{') attributes_.dictionary(operation.attributes);
  lexer_.expect(":");
  draft.type = types_.operationType(draft.resultCount);
}

}  // namespace rlx::compiler::stablehlo
