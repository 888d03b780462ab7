#include "tools/provider/protos.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace rlx::provider {
namespace {

/// AttributeProto's numbers for them, which are not ONNX Runtime's.
enum class AttributeType : uint8_t { Float = 1, Int, String, Tensor, Graph, Floats, Ints, Strings };

Message graphProto(const OrtGraph* graph);

Message attributeHeader(const std::string& name, AttributeType type) {
  return Message()
      .text(field::attribute::kName, name)
      .integer(field::attribute::kType, static_cast<int>(type));
}

template <typename Number>
std::vector<Number> numbersOf(const OrtOpAttr* attribute, OrtOpAttrType type) {
  const std::string bytes = contentOf(attribute, type);
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  if (!numbers.empty()) std::memcpy(numbers.data(), bytes.data(), bytes.size());
  return numbers;
}

template <typename Number>
Number numberOf(const OrtOpAttr* attribute, OrtOpAttrType type) {
  Number number = 0;
  query<size_t>(ort().ReadOpAttr, attribute, type, &number, sizeof number);
  return number;
}

Message attributeProto(const std::string& name, const OrtOpAttr* attribute, OrtOpAttrType type) {
  namespace key = field::attribute;
  using enum AttributeType;
  switch (type) {
    case ORT_OP_ATTR_INT:
      return attributeHeader(name, Int).integer(key::kInt, numberOf<int64_t>(attribute, type));
    case ORT_OP_ATTR_FLOAT:
      return attributeHeader(name, Float).real(key::kFloat, numberOf<float>(attribute, type));
    case ORT_OP_ATTR_STRING:
      return attributeHeader(name, String).text(key::kString, contentOf(attribute, type));
    case ORT_OP_ATTR_INTS: {
      Message proto = attributeHeader(name, Ints);
      for (const int64_t number : numbersOf<int64_t>(attribute, type)) {
        proto.integer(key::kInts, number);
      }
      return proto;
    }
    case ORT_OP_ATTR_FLOATS: {
      Message proto = attributeHeader(name, Floats);
      for (const float number : numbersOf<float>(attribute, type)) proto.real(key::kFloats, number);
      return proto;
    }
    case ORT_OP_ATTR_STRINGS: {
      Message proto = attributeHeader(name, Strings);
      const std::string words = contentOf(attribute, type);
      for (size_t start = 0; start < words.size(); start += std::strlen(&words[start]) + 1) {
        proto.text(key::kStrings, &words[start]);
      }
      return proto;
    }
    case ORT_OP_ATTR_TENSOR: {
      const auto value = create<OrtValue>(ort().OpAttr_GetTensorAttributeAsOrtValue, attribute);
      return attributeHeader(name, AttributeType::Tensor)
          .message(key::kTensor, tensorProto("", provider::Tensor(value.get())));
    }
    default: throw Failure("ONNX Runtime doesn't show a provider its attribute \"" + name + "\"");
  }
}

/// By name, so that a node always gives the same bytes.
std::map<std::string, Message> attributesOf(const OrtNode* node) {
  std::map<std::string, Message> protos;
  std::vector<const OrtGraph*> graphs(query<size_t>(ort().Node_GetNumSubgraphs, node));
  std::vector<const char*> names(graphs.size());
  if (!graphs.empty()) {
    check(ort().Node_GetSubgraphs(node, graphs.data(), graphs.size(), names.data()));
  }
  for (size_t index = 0; index < graphs.size(); ++index) {
    protos[names[index]] = attributeHeader(names[index], AttributeType::Graph)
                               .message(field::attribute::kGraph, graphProto(graphs[index]));
  }
  for (const OrtOpAttr* attribute :
       queryList<const OrtOpAttr*>(ort().Node_GetNumAttributes, ort().Node_GetAttributes, node)) {
    const std::string name = query<const char*>(ort().OpAttr_GetName, attribute);
    if (protos.contains(name)) continue;
    protos[name] =
        attributeProto(name, attribute, query<OrtOpAttrType>(ort().OpAttr_GetType, attribute));
  }
  return protos;
}

ONNXType kindOf(const OrtTypeInfo* type) {
  return type != nullptr ? query<ONNXType>(ort().GetOnnxTypeFromTypeInfo, type) : ONNX_TYPE_UNKNOWN;
}

/// Null where ONNX Runtime has inferred none, which it reports as a failure.
const OrtTypeInfo* typeOf(const OrtValueInfo* value) {
  const OrtTypeInfo* type = nullptr;
  const Owned<OrtStatus> unknown(ort().GetValueInfoTypeInfo(value, &type));
  return unknown ? nullptr : type;
}

Port tensorPort(const OrtTypeInfo* type) {
  const auto* info = query<const OrtTensorTypeAndShapeInfo*>(ort().CastTypeInfoToTensorInfo, type);
  Port port{.type = query<ONNXTensorElementDataType>(ort().GetTensorElementType, info)};
  // Version 1.23 shows an unknown rank as a scalar. A run then finds that it needs a variant.
  if (ortVersion() >= 24 && !ort().TensorTypeAndShape_HasShape(info)) return port;
  const auto sizes = queryList<int64_t>(ort().GetDimensionsCount, ort().GetDimensions, info);
  const auto names =
      queryList<const char*>(ort().GetDimensionsCount, ort().GetSymbolicDimensions, info);
  port.shape.emplace();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    port.shape->push_back({sizes[axis], names[axis] != nullptr ? names[axis] : ""});
  }
  return port;
}

Message tensorType(const Port& port) {
  Message tensor = Message().integer(field::type::kElement, port.type);
  if (port.shape) {
    Message shape;
    for (const Extent& extent : *port.shape) {
      Message dim;
      if (extent.size >= 0) dim.integer(field::shape::kSize, extent.size);
      if (extent.size < 0 && !extent.name.empty()) dim.text(field::shape::kName, extent.name);
      shape.message(field::shape::kDim, dim);
    }
    tensor.message(field::type::kShape, shape);
  }
  return Message().message(field::type::kTensor, tensor);
}

/// Of a body's input or output. Any but a tensor's type follows from the node's operands.
Message innerValueProto(const OrtValueInfo* value) {
  const std::optional<Port> port = portOf(value);
  return port ? valueProto(*port) : Message().text(field::value::kName, nameOf(value));
}

Message graphProto(const OrtGraph* graph) {
  namespace key = field::graph;
  const auto values = [&](auto count, auto fill) {
    return queryList<const OrtValueInfo*>(count, fill, graph);
  };
  Message proto = Message().text(key::kName, "body");
  for (const OrtNode* node : nodesOf(graph)) proto.message(key::kNode, nodeProto(node));
  for (const auto* value : values(ort().Graph_GetNumInputs, ort().Graph_GetInputs)) {
    proto.message(key::kInput, innerValueProto(value));
  }
  for (const auto* value : values(ort().Graph_GetNumOutputs, ort().Graph_GetOutputs)) {
    proto.message(key::kOutput, innerValueProto(value));
  }
  Values stored = values(ort().Graph_GetNumInitializers, ort().Graph_GetInitializers);
  std::ranges::sort(stored, {}, nameOf);
  for (const OrtValueInfo* value : stored) {
    if (query<bool>(ort().ValueInfo_IsFromOuterScope, value)) continue;
    proto.message(key::kInitializer, tensorProto(nameOf(value), initializerOf(value)));
  }
  return proto;
}

}  // namespace

std::string nameOf(const OrtValueInfo* value) {
  return value != nullptr ? query<const char*>(ort().GetValueInfoName, value) : "";
}

Values inputsOf(const OrtNode* node) {
  return queryList<const OrtValueInfo*>(ort().Node_GetNumInputs, ort().Node_GetInputs, node);
}

Values capturesOf(const OrtNode* node) {
  Values captures = queryList<const OrtValueInfo*>(ort().Node_GetNumImplicitInputs,
                                                   ort().Node_GetImplicitInputs, node);
  std::ranges::sort(captures, {}, nameOf);
  return captures;
}

Values outputsOf(const OrtNode* node) {
  return queryList<const OrtValueInfo*>(ort().Node_GetNumOutputs, ort().Node_GetOutputs, node);
}

std::vector<const OrtNode*> nodesOf(const OrtGraph* graph) {
  return queryList<const OrtNode*>(ort().Graph_GetNumNodes, ort().Graph_GetNodes, graph);
}

std::optional<Port> portOf(const OrtValueInfo* value) {
  const OrtTypeInfo* type = typeOf(value);
  if (kindOf(type) != ONNX_TYPE_TENSOR) return std::nullopt;
  Port port = tensorPort(type);
  port.name = nameOf(value);
  return port;
}

std::string contentOf(const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t size = 0;
  // It tells the size by failing for want of room.
  const Owned<OrtStatus> refusal(ort().ReadOpAttr(attribute, type, nullptr, 0, &size));
  std::string content(size, '\0');
  if (size > 0)
    content.resize(query<size_t>(ort().ReadOpAttr, attribute, type, content.data(), size));
  return content;
}

Message nodeProto(const OrtNode* node) {
  namespace key = field::node;
  Message proto;
  for (const OrtValueInfo* value : inputsOf(node)) proto.text(key::kInput, nameOf(value));
  for (const OrtValueInfo* value : outputsOf(node)) proto.text(key::kOutput, nameOf(value));
  proto.text(key::kName, query<const char*>(ort().Node_GetName, node));
  proto.text(key::kOpType, query<const char*>(ort().Node_GetOperatorType, node));
  proto.text(key::kDomain, query<const char*>(ort().Node_GetDomain, node));
  for (const auto& [name, attribute] : attributesOf(node))
    proto.message(key::kAttribute, attribute);
  return proto;
}

Message valueProto(const Port& port) {
  return Message()
      .text(field::value::kName, port.name)
      .message(field::value::kType, tensorType(port));
}

Message tensorHeader(const std::string& name, const Tensor& tensor) {
  if (tensor.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) throw Failure("it holds strings");
  Message proto = Message().text(field::tensor::kName, name);
  for (const int64_t extent : tensor.shape) proto.integer(field::tensor::kDims, extent);
  return proto.integer(field::tensor::kDataType, tensor.type);
}

Message tensorProto(const std::string& name, const Tensor& tensor) {
  Message proto = tensorHeader(name, tensor);
  return proto.text(field::tensor::kRawData,
                    {static_cast<const char*>(tensor.data), tensor.bytes()});
}

Tensor initializerOf(const OrtValueInfo* value) {
  const auto* stored = query<const OrtValue*>(ort().ValueInfo_GetInitializerValue, value);
  if (stored == nullptr) throw Failure("the initializer \"" + nameOf(value) + "\" has no value");
  return Tensor(stored);
}

Message modelHeader(const OrtGraph* graph) {
  // Before it, an initializer had to be an input too.
  constexpr int64_t kLeastIrVersion = 4;
  const auto irVersion = query<int64_t>(ort().Graph_GetOnnxIRVersion, graph);
  Message proto = Message().integer(field::model::kIrVersion, std::max(irVersion, kLeastIrVersion));
  std::vector<const char*> domains(query<size_t>(ort().Graph_GetNumOperatorSets, graph));
  std::vector<int64_t> versions(domains.size());
  check(ort().Graph_GetOperatorSets(graph, domains.data(), versions.data(), domains.size()));
  for (size_t index = 0; index < domains.size(); ++index) {
    proto.message(field::model::kOpsetImport,
                  Message()
                      .text(field::opset::kDomain, domains[index])
                      .integer(field::opset::kVersion, versions[index]));
  }
  return proto;
}

}  // namespace rlx::provider
