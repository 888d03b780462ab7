#include "compiler/onnx/operators/rlx/rlx_schemas.h"

#include <algorithm>
#include <string>

#include "compiler/onnx/graph/errors.h"
#include "compiler/onnx/graph/node_call.h"

namespace rlx::compiler {
namespace {

using enum AttributeKind;
using Attributes = std::vector<AttributeSchema>;

constexpr bool kRequired = true;
constexpr size_t kAny = Arity::kAny;

Attributes withWindows(Attributes others) {
  others.insert(others.end(), {{"window_shape", Integers, kRequired},
                               {"strides", Integers},
                               {"pads", Integers},
                               {"window_dilations", Integers},
                               {"base_dilations", Integers}});
  return others;
}

Attributes withResultTypes(Attributes others) {
  others.insert(others.end(), {{"types", Integers}, {"shape_inputs", Integer}});
  return others;
}

/// Each row has the name, the inputs, the outputs and the attributes.
std::vector<RlxSchema> declareSchemas() {
  const AttributeSchema name{"name", String, kRequired};
  const AttributeSchema body{"body", Graph, kRequired};
  return {
      {"Atan2", {2}, {1}},
      {"Case", {1}, {0, kAny}, {{"branches", Graphs}, {"branch_", NumberedGraph}}},
      {"Cbrt", {1}, {1}},
      {"Cholesky", {1}, {1}},
      {"ComplexAbs", {1}, {1}},
      {"ComplexConjugate", {1}, {1}},
      {"ComplexMultiply", {2}, {1}},
      {"CountLeadingZeros", {1}, {1}},
      {"CumMax", {2}, {1}, {{"exclusive", Integer}, {"reverse", Integer}}},
      {"CustomCall", {0, kAny}, {0, kAny}, withResultTypes({name, {"config", String}})},
      {"DynamicSlice", {3}, {1}},
      {"DynamicUpdateSlice", {3}, {1}},
      {"Eigh", {1}, {1, 2}},
      {"ErfInv", {1}, {1}},
      {"Erfc", {1}, {1}},
      {"Expm1", {1}, {1}},
      {"FFT", {1}, {1}, {{"axes", Integers}, {"inverse", Integer}}},
      {"Fma", {3}, {1}},
      {"Histogram",
       {1},
       {1},
       {{"bins", Integer, kRequired}, {"min", Float, kRequired}, {"max", Float, kRequired}}},
      {"Hook", {1}, {0, 2}, {name}},
      {"Infeed",
       {0},
       {1, 2},
       {name, {"dtype", Integer}, {"shape", Integers}, {"capacity", Integer}}},
      {"LU", {1}, {2}},
      {"Launch",
       {1, kAny},
       {0, kAny},
       withResultTypes({{"entry", String, kRequired},
                        {"arguments", Strings},
                        {"block", Integers, kRequired},
                        {"shared_bytes", Integer},
                        {"image", String},
                        {"image_file", String}})},
      {"Log1p", {1}, {1}},
      {"Map", {1, kAny}, {1, kAny}, {body}},
      {"Outfeed", {1}, {0, 1}, {name, {"capacity", Integer}}},
      {"Pad", {2}, {1}, {{"pads", Integers}, {"interior", Integers}}},
      {"PopulationCount", {1}, {1}},
      {"QR", {1}, {2}, {{"full_matrices", Integer}}},
      {"RandomInteger", {3}, {1}, {{"endpoint", Integer}, {"seed", Float}}},
      {"Reduce", {2, kAny}, {1, kAny}, {body, {"axes", Integers}}},
      {"ReduceWindow", {2, kAny}, {1, kAny}, withWindows({body})},
      {"Rsqrt", {1}, {1}},
      {"Sample",
       {1, 4},
       {1},
       {{"temperature", Float}, {"top_k", Integer}, {"top_p", Float}, {"seed", Float}}},
      {"Scatter",
       {3, kAny},
       {1, kAny},
       {{"body", Graph},
        {"update_window_dims", Integers},
        {"inserted_window_dims", Integers},
        {"scatter_dims_to_operand_dims", Integers},
        {"operand_batching_dims", Integers},
        {"scatter_indices_batching_dims", Integers},
        {"mode", String}}},
      {"SelectAndScatter",
       {3},
       {1},
       withWindows({{"select", Graph, kRequired}, {"scatter", Graph, kRequired}})},
      {"ShiftRightArithmetic", {2}, {1}},
      {.name = "Sort",
       .inputs = {1, kAny},
       .outputs = {1, kAny},
       .attributes = {{"axis", Integer}, {"descending", Integer}, {"comparator", Graph}},
       .optionalOutputs = 1},
      {"Svd", {1}, {1, 3}, {{"full_matrices", Integer}}},
      {"TriangularSolve",
       {2},
       {1},
       {{"lower", Integer},
        {"transpose_a", Integer},
        {"unit_diagonal", Integer},
        {"left_side", Integer}}},
  };
}

/// A node that breaks its schema is wrong for any shapes, so a branch doesn't excuse it.
[[noreturn]] void refuse(const std::string& message) {
  throw FatalError(message);
}

/// `noun` is singular, and `verb` what the operator does with those.
void requireCount(size_t count, Arity arity, std::string_view noun, std::string_view verb) {
  if (count >= arity.least && count <= arity.most) return;
  const std::string allowed = arity.most == arity.least ? text("{}", arity.least)
                              : arity.most == kAny      ? text("at least {}", arity.least)
                                                        : text("{} to {}", arity.least, arity.most);
  refuse(text("it has {} {}{}, but {} {}", count, noun, count == 1 ? "" : "s", verb, allowed));
}

bool describes(const AttributeSchema& schema, std::string_view name) {
  if (schema.kind != NumberedGraph) return name == schema.name;
  return name.starts_with(schema.name) && name.size() > schema.name.size() &&
         name.find_first_not_of("0123456789", schema.name.size()) == std::string_view::npos;
}

std::string listOf(const Attributes& attributes) {
  std::string list;
  for (const AttributeSchema& attribute : attributes) {
    list += text("{}{}{}", list.empty() ? "" : ", ", attribute.name,
                 attribute.kind == NumberedGraph ? "N" : "");
  }
  return list.empty() ? "none" : list;
}

void requireKind(const BoundAttribute& bound, AttributeKind kind) {
  const auto& value = bound.attribute->value;
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) refuse(text("its attribute \"{}\" must be {}", bound.name, what));
  };
  const bool isInteger = std::holds_alternative<int64_t>(value);
  const auto* graphs = std::get_if<GraphSpecs>(&value);
  switch (kind) {
    case Integer: return require(isInteger, "an integer");
    case Float: return require(isInteger || std::holds_alternative<double>(value), "a float");
    case String: return require(std::holds_alternative<std::string>(value), "a string");
    case Integers:
      return require(std::holds_alternative<std::vector<int64_t>>(value), "a list of integers");
    case Strings:
      return require(std::holds_alternative<std::vector<std::string>>(value), "a list of strings");
    case Graph:
    case NumberedGraph: return require(graphs != nullptr && graphs->size() == 1, "a graph");
    case Graphs:
      return require(graphs != nullptr,
                     "a list of graphs\n  in ONNX text, give them as branch_0, branch_1 and so on");
  }
}

}  // namespace

void RlxSchema::requireConforming(const NodeCall& call) const {
  size_t inputCount = call.inputs.size();
  while (inputCount > 0 && call.inputs[inputCount - 1].isAbsent()) --inputCount;
  requireCount(inputCount, inputs, "input", "takes");
  requireCount(call.spec.outputs.size(), outputs, "output", "gives");

  const auto countOf = [&](std::string_view attribute) {
    return std::ranges::count(call.attributes, attribute, &BoundAttribute::name);
  };
  for (const BoundAttribute& bound : call.attributes) {
    // ONNX leaves such names to tools.
    if (bound.name.starts_with("_")) continue;
    const auto declared = std::ranges::find_if(
        attributes, [&](const AttributeSchema& other) { return describes(other, bound.name); });
    if (declared == attributes.end()) {
      refuse(text("it takes no attribute \"{}\"\n  it takes {}", bound.name, listOf(attributes)));
    }
    if (countOf(bound.name) > 1) refuse(text("it has the attribute \"{}\" twice", bound.name));
    requireKind(bound, declared->kind);
  }
  for (const AttributeSchema& attribute : attributes) {
    if (attribute.isRequired && countOf(attribute.name) == 0) {
      refuse(text("it lacks the attribute \"{}\"", attribute.name));
    }
  }
}

void RlxSchema::requireOutputsFor(const NodeCall& call, size_t resultCount) const {
  // A branching node checks its own, since its results may be those of the nodes that follow it.
  if (outputs.most != kAny || call.canContinue) return;
  requireCount(call.spec.outputs.size(), {resultCount - optionalOutputs, resultCount}, "output",
               "gives");
}

const std::vector<RlxSchema>& rlxSchemas() {
  static const std::vector<RlxSchema> kSchemas = declareSchemas();
  return kSchemas;
}

const RlxSchema& rlxSchemaOf(std::string_view name) {
  const auto found = std::ranges::find(rlxSchemas(), name, &RlxSchema::name);
  if (found == rlxSchemas().end()) refuse(text("the operator ai.rlx.{} has no schema", name));
  return *found;
}

}  // namespace rlx::compiler
