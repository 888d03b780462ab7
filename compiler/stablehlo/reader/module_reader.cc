#include "compiler/stablehlo/reader/module_reader.h"

#include <utility>

#include "compiler/error.h"

namespace rlx::compiler::stablehlo {
namespace {

std::string wordOf(const Attribute* attribute) {
  return attribute != nullptr && attribute->word ? *attribute->word : "";
}

/// That of a generic function's parameter or result.
const Attribute* listedAttribute(const Attribute* dictionaries, size_t index,
                                 std::string_view name) {
  if (dictionaries == nullptr || !dictionaries->entries) return nullptr;
  const Attributes& entries = *dictionaries->entries;
  return index < entries.size() ? entries[index].value.find(name) : nullptr;
}

class ModuleReader {
 public:
  ModuleReader(std::string_view source, KnownOperations isKnown)
      : lexer_(source), isKnown_(isKnown) {}

  Module read() {
    while (!lexer_.atEnd()) {
      if (lexer_.peek() == '#') {
        attributes_.defineAlias();
      } else if (lexer_.peek() == '!') {
        types_.defineAlias();
      } else if (lexer_.peek() == '{') {
        attributes_.constants().metadata();
      } else if (!readModuleOperation()) {
        readMember();
      }
    }
    attributes_.constants().resolveResources();
    for (const auto& [function, index, location] : locations_) {
      function->parameterLabels[index].name = attributes_.nameAt(location);
    }
    return std::move(module_);
  }

 private:
  struct ParameterLocation {
    FunctionSpec* function;
    size_t index;
    std::string_view location;
  };

  bool readModuleOperation() {
    Attributes ignored;
    const bool isGeneric = lexer_.accept("\"builtin.module\"");
    if (isGeneric) {
      readGenericStart(ignored);
    } else if (lexer_.acceptWord("module") || lexer_.acceptWord("builtin.module")) {
      if (lexer_.peek() == '@') lexer_.symbol();
      if (lexer_.acceptWord("attributes")) attributes_.dictionary(ignored);
    } else {
      return false;
    }
    lexer_.expect("{");
    while (!lexer_.accept("}")) readMember();
    if (isGeneric) readGenericEnd(ignored);
    attributes_.location();
    return true;
  }

  /// Up to the one region.
  void readGenericStart(Attributes& attributes) {
    lexer_.expect("(");
    lexer_.expect(")");
    if (lexer_.accept("<")) {
      attributes_.dictionary(attributes);
      lexer_.expect(">");
    }
    lexer_.expect("(");
  }

  void readGenericEnd(Attributes& attributes) {
    lexer_.expect(")");
    if (lexer_.peek() == '{') attributes_.dictionary(attributes);
    lexer_.expect(":");
    types_.operationType(0);
  }

  void readMember() {
    if (lexer_.acceptWord("sdy.mesh") || lexer_.accept("\"sdy.mesh\"")) {
      return lexer_.skipStatement();
    }
    FunctionSpec function{.position = lexer_.position()};
    OperationReader reader(lexer_, types_, attributes_, isKnown_, function);
    OperationReader::Parameters parameters;
    if (lexer_.acceptWord("func.func")) {
      readUsualFunction(function, reader, parameters);
    } else if (lexer_.accept("\"func.func\"")) {
      readGenericFunction(function, reader, parameters);
    } else {
      lexer_.failExpecting("a module or a function");
    }
    attributes_.location();
    module_.operationCount += reader.operationCount();
    const auto [entry, isNew] = module_.functions.try_emplace(function.name);
    if (!isNew) fail("{}: @{} is defined a second time", function.position.text(), function.name);
    FunctionSpec& stored = entry->second = std::move(function);
    for (const OperationReader::Parameter& parameter : parameters) {
      const size_t count = parameter.type.tensors.size();
      if (count == 1 && stored.isPublic) {
        locations_.push_back({&stored, stored.parameterLabels.size(), parameter.location});
      }
      const Attribute* dimension = findAttribute(parameter.attributes, "jax.global_constant");
      stored.parameterLabels.insert(stored.parameterLabels.end(), count,
                                    {.dimension = count == 1 ? wordOf(dimension) : ""});
    }
  }

  static void labelResult(FunctionSpec& function, const ValueType& type, const Attribute* name) {
    const size_t count = type.tensors.size();
    function.resultLabels.insert(function.resultLabels.end(), count,
                                 {count == 1 ? wordOf(name) : ""});
    function.resultTypes.insert(function.resultTypes.end(), type.tensors.begin(),
                                type.tensors.end());
  }

  void readUsualFunction(FunctionSpec& function, OperationReader& reader,
                         OperationReader::Parameters& parameters) {
    function.isPublic = lexer_.acceptWord("public") || !lexer_.acceptWord("private");
    function.name = lexer_.symbol();
    parameters = reader.parameters();
    if (lexer_.accept("->")) {
      const auto readResult = [&] {
        const ValueType type = types_.valueType();
        Attributes attributes;
        if (lexer_.peek() == '{') attributes_.dictionary(attributes);
        labelResult(function, type, findAttribute(attributes, "jax.result_info"));
      };
      if (lexer_.peek() == '(') {
        lexer_.list("(", ")", readResult);
      } else {
        labelResult(function, types_.valueType(), nullptr);
      }
    }
    Attributes ignored;
    if (lexer_.acceptWord("attributes")) attributes_.dictionary(ignored);
    function.body = reader.block(parameters);
  }

  void readGenericFunction(FunctionSpec& function, OperationReader& reader,
                           OperationReader::Parameters& parameters) {
    Attributes attributes;
    readGenericStart(attributes);
    const auto find = [&](std::string_view name) { return findAttribute(attributes, name); };
    function.isPublic = wordOf(find("sym_visibility")) != "private";
    function.body = reader.block(parameters);
    readGenericEnd(attributes);
    function.isPublic = wordOf(find("sym_visibility")) != "private";
    function.name = wordOf(find("sym_name"));
    const Attribute* type = find("function_type");
    if (function.name.empty() || type == nullptr || !type->source.starts_with('(')) {
      fail("{}: func.func: it has no name or no type", function.position.text());
    }
    const Attribute* ofParameters = find("arg_attrs");
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (const Attribute* name = listedAttribute(ofParameters, index, "jax.global_constant")) {
        parameters[index].attributes.push_back({"jax.global_constant", *name});
      }
    }
    // As an attribute the type was only passed over.
    const size_t end = lexer_.offset();
    lexer_.seek(lexer_.offsetOf(type->source));
    const ValueTypes results = types_.operationType(0).results;
    lexer_.seek(end);
    const Attribute* ofResults = find("res_attrs");
    for (size_t index = 0; index < results.size(); ++index) {
      labelResult(function, results[index], listedAttribute(ofResults, index, "jax.result_info"));
    }
  }

  Lexer lexer_;
  TypeReader types_{lexer_};
  AttributeReader attributes_{lexer_, types_};
  KnownOperations isKnown_;
  Module module_;
  std::vector<ParameterLocation> locations_;
};

}  // namespace

Module readModule(std::string_view source, KnownOperations isKnown) {
  return ModuleReader(source, isKnown).read();
}

}  // namespace rlx::compiler::stablehlo
