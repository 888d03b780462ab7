#include "compiler/onnx/file/schema.h"

#include <algorithm>

#include <onnx/defs/schema.h>

#include "compiler/error.h"
#include "compiler/onnx/file/proto.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// The newest opset whose changes the importers follow. It doesn't depend on libonnx: an operator
/// that changed after opset 27 has an importer, which reads all of its new attributes.
constexpr int kNewestOnnxOpset = 29;

const onnx::OpSchema* schemaOf(const NodeSpec& node, int opset) {
  return onnx::OpSchemaRegistry::Schema(node.opType, opset, node.domain);
}

/// Of the opsets that a definition was written for, in rising order, the one nearest to `opset`.
/// Any will do, since the definition imports its own opset.
int definitionVersion(const std::vector<int>& versions, int opset) {
  const auto later = std::ranges::upper_bound(versions, opset);
  return later == versions.begin() ? *later : *(later - 1);
}

onnx::TypeProto typeProtoOf(Value value) {
  onnx::TypeProto proto;
  if (!value) return proto;
  proto.mutable_tensor_type()->set_elem_type(static_cast<int32_t>(value.element()));
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const Dim extent : value.shape()) {
    auto& dim = *shape.add_dim();
    if (extent.isConstant()) dim.set_dim_value(extent.constant());
  }
  return proto;
}

onnx::FunctionProto writeDefinition(const onnx::OpSchema& schema, const onnx::NodeProto& call,
                                    int opset, const Values& inputs) {
  if (!schema.HasContextDependentFunction()) {
    return *schema.GetFunction(definitionVersion(schema.function_opset_versions(), opset));
  }
  std::vector<onnx::TypeProto> types;
  for (const Value input : inputs) types.push_back(typeProtoOf(input));
  const int version = definitionVersion(schema.context_dependent_function_opset_versions(), opset);
  onnx::FunctionProto function;
  bool isWritten = false;
  try {
    const onnx::FunctionBodyBuildContextImpl context(call, types);
    isWritten = schema.BuildContextDependentFunction(context, function, version);
  } catch (const std::exception& error) {
    fail("ONNX doesn't define it for these inputs and attributes: {}", error.what());
  }
  if (!isWritten) fail("ONNX doesn't define it for these inputs and attributes");
  return function;
}

}  // namespace

const Opsets& newestOpsets() {
  static const Opsets kNewest = [] {
    Opsets opsets = {{std::string(kMicrosoftDomain), 1}, {std::string(kRlxDomain), 1}};
    for (const auto& [domain, range] :
         onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map()) {
      opsets[domain] = range.second;
    }
    opsets[std::string(kOnnxDomain)] = kNewestOnnxOpset;
    return opsets;
  }();
  return kNewest;
}

std::optional<SchemaFacts> findSchema(const NodeSpec& node, int opset) {
  const onnx::OpSchema* schema = schemaOf(node, opset);
  if (schema == nullptr) return {};
  SchemaFacts facts{
      .sinceVersion = schema->SinceVersion(),
      .maxInputs = static_cast<size_t>(schema->max_input()),
      .hasDefinition = schema->HasFunction() || schema->HasContextDependentFunction()};
  for (const auto& [name, attribute] : schema->attributes()) facts.attributes.push_back(name);
  return facts;
}

FunctionSpec definitionOf(
    const NodeSpec& node, int opset, const Values& inputs,
    const std::vector<std::pair<std::string_view, const Attribute*>>& attributes) {
  const onnx::OpSchema& schema = *schemaOf(node, opset);
  onnx::NodeProto call;
  call.set_op_type(node.opType);
  for (size_t index = 0; index < inputs.size(); ++index) {
    call.add_input(inputs[index] ? node.inputs[index] : std::string());
  }
  for (const std::string& output : node.outputs) call.add_output(output);
  for (const auto& [name, attribute] : attributes) {
    onnx::AttributeProto& proto = *call.add_attribute();
    if (!proto.ParseFromString(attribute->serialized)) fail("attribute \"{}\" is damaged", name);
    proto.set_name(name);
  }
  // libonnx writes definitions for valid nodes only, and doesn't check before it does.
  try {
    schema.Verify(call);
  } catch (const std::exception& error) {
    fail("{}", error.what());
  }

  onnx::FunctionProto proto = writeDefinition(schema, call, opset, inputs);
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type()) *proto.add_attribute_proto() = attribute.default_value;
  }
  return takeFunction(proto);
}

}  // namespace rlx::compiler
