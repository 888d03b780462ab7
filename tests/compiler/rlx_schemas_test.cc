// Every way of breaking every schema of the domain ai.rlx.
#include "compiler/onnx/operators/rlx/rlx_schemas.h"

#include <map>
#include <set>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "compiler/error.h"
#include "compiler/onnx/import.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

using Catch::Matchers::ContainsSubstring;

std::string exampleOf(AttributeKind kind) {
  switch (kind) {
    case AttributeKind::Integer: return "1";
    case AttributeKind::Float: return "0.5";
    case AttributeKind::String: return R"("a")";
    case AttributeKind::Integers: return "[1]";
    case AttributeKind::Strings: return R"(["a"])";
    default: return "inner (float a) => (float b) { b = Neg(a) }";
  }
}

/// A node that suits its schema until a test changes it. It lies in a branch, where a mere error of
/// types would be put off until a run.
struct Trial {
  explicit Trial(const RlxSchema& schema)
      : name(schema.name),
        inputs(schema.inputs.least),
        outputs(std::max<size_t>(schema.outputs.least, 1)) {
    for (const AttributeSchema& attribute : schema.attributes) {
      if (attribute.isRequired) attributes[std::string(attribute.name)] = exampleOf(attribute.kind);
    }
  }

  std::string nodeText() const {
    std::string node = "y";
    for (size_t index = 1; index < outputs; ++index) node += text(", y{}", index);
    std::string list;
    for (const auto& [key, value] : attributes) {
      list += text("{}{} = {}", list.empty() ? "" : ", ", key, value);
    }
    node += text(" = ai.rlx.{}{}(", name, list.empty() ? "" : "<" + list + ">");
    for (size_t index = 0; index < inputs; ++index) node += index == 0 ? "x" : ", x";
    return node + ")";
  }

  void checkRefused(const std::string& cause) const {
    const std::string graph = text(
        "g (float x, bool c) => (float z) {{ z = If <then_branch = t () => (float y) {{ {} }}, "
        "else_branch = e () => (float n) {{ n = Neg(x) }}> (c) }}",
        nodeText());
    CHECK_THROWS_WITH(importText(graph, {}),
                      ContainsSubstring(text("node \"y\" (ai.rlx.{}): {}", name, cause)));
  }

  std::string_view name;
  size_t inputs;
  size_t outputs;
  std::map<std::string, std::string> attributes;
};

TEST_CASE("the operators of ai.rlx are those that have a schema") {
  std::multiset<std::string_view> imported;
  for (const OperatorEntry& entry : allOperators()) {
    if (entry.domain == kRlxDomain) imported.insert(entry.name);
  }
  std::multiset<std::string_view> declared;
  for (const RlxSchema& schema : rlxSchemas()) declared.insert(schema.name);
  CHECK(imported == declared);
}

TEST_CASE("an ai.rlx node with too few or too many inputs or outputs is refused by name") {
  for (const RlxSchema& schema : rlxSchemas()) {
    const auto checkCounts = [&](size_t Trial::* member, Arity arity, size_t fewest,
                                 std::string_view noun) {
      std::vector<size_t> counts;
      if (arity.least > fewest) counts.push_back(arity.least - 1);
      if (arity.most != Arity::kAny) counts.push_back(arity.most + 1);
      for (const size_t count : counts) {
        Trial trial(schema);
        trial.*member = count;
        trial.checkRefused(text("it has {} {}", count, noun));
      }
    };
    checkCounts(&Trial::inputs, schema.inputs, 0, "input");
    // Nothing needs a node without outputs, so it isn't looked at.
    checkCounts(&Trial::outputs, schema.outputs, 1, "output");
  }
}

TEST_CASE("an attribute of an ai.rlx node that is unknown, mistyped or missing is refused") {
  for (const RlxSchema& schema : rlxSchemas()) {
    Trial foreign(schema);
    foreign.attributes["colour"] = "1";
    foreign.checkRefused("it takes no attribute \"colour\"");
    for (const AttributeSchema& attribute : schema.attributes) {
      const std::string name =
          text("{}{}", attribute.name, attribute.kind == AttributeKind::NumberedGraph ? "0" : "");
      Trial mistyped(schema);
      mistyped.attributes[name] = "[0.5]";
      mistyped.checkRefused(text("its attribute \"{}\" must be ", name));

      Trial misspelt(schema);
      misspelt.attributes.erase(name);
      if (attribute.isRequired) misspelt.checkRefused(text("it lacks the attribute \"{}\"", name));
      misspelt.attributes[name + "x"] = exampleOf(attribute.kind);
      misspelt.checkRefused(text("it takes no attribute \"{}x\"", name));
    }
  }
}

TEST_CASE("a variadic ai.rlx node has as many outputs as its inputs or its body give") {
  Trial map(rlxSchemaOf("Map"));
  map.outputs = 2;
  map.checkRefused("it has 2 outputs, but gives 1");

  const auto sort = [](std::string_view outputs) {
    importText(text("g (float[3] x) => (float[3] y) {{ {} = ai.rlx.Sort(x, x) }}", outputs), {});
  };
  CHECK_THROWS_WITH(sort("y"), ContainsSubstring("it has 1 output, but gives 2 to 3"));
  CHECK_NOTHROW(sort("y, a"));
  CHECK_NOTHROW(sort("y, a, b"));
  CHECK_THROWS_WITH(sort("y, a, b, c"), ContainsSubstring("it has 4 outputs, but gives 2 to 3"));
}

TEST_CASE("an attribute of an ai.rlx node can't be given twice") {
  CHECK_THROWS_WITH(
      importText("g (float[3] x) => (float[3] y) { y = ai.rlx.Sort<axis = 0, axis = -1>(x) }", {}),
      ContainsSubstring("it has the attribute \"axis\" twice"));
}

}  // namespace
}  // namespace rlx::compiler
