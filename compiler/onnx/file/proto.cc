#include "compiler/onnx/file/proto.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <stdexcept>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <onnx/defs/parser.h>

#include "compiler/error.h"
#include "compiler/onnx/file/schema.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

std::string domainOf(const std::string& written) {
  return written == "ai.onnx" ? std::string() : written;
}

/// The low `size` bytes of each number, which is how `raw_data` would hold them.
template <typename T>
std::string bytesOf(const google::protobuf::RepeatedField<T>& numbers, size_t size) {
  size = std::min(size, sizeof(T));
  std::string bytes(numbers.size() * size, '\0');
  for (int index = 0; index < numbers.size(); ++index) {
    std::memcpy(&bytes[index * size], &numbers[index], size);
  }
  return bytes;
}

std::string takeBytes(TensorProto& proto) {
  if (!proto.raw_data().empty()) return std::move(*proto.mutable_raw_data());
  const size_t size = elementSize(static_cast<ElementType>(proto.data_type()));
  switch (proto.data_type()) {
    case TensorProto::FLOAT: return bytesOf(proto.float_data(), size);
    case TensorProto::DOUBLE: return bytesOf(proto.double_data(), size);
    case TensorProto::INT64: return bytesOf(proto.int64_data(), size);
    case TensorProto::UINT32:
    case TensorProto::UINT64: return bytesOf(proto.uint64_data(), size);
    default: return bytesOf(proto.int32_data(), size);
  }
}

std::shared_ptr<StoredTensor> takeTensor(TensorProto& source) {
  // Moved here so that its typed fields are freed as soon as they are copied.
  TensorProto proto = std::move(source);
  auto tensor = std::make_shared<StoredTensor>();
  tensor->name = proto.name();
  tensor->typeNumber = proto.data_type();
  tensor->shape.assign(proto.dims().begin(), proto.dims().end());
  tensor->bytes = takeBytes(proto);
  tensor->strings.assign(proto.string_data().begin(), proto.string_data().end());
  if (proto.data_location() != TensorProto::EXTERNAL) return tensor;
  ExternalLocation& location = tensor->external.emplace();
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location.path = entry.value();
    if (entry.key() == "offset") location.offset = entry.value();
    if (entry.key() == "length") location.length = entry.value();
  }
  return tensor;
}

std::shared_ptr<StoredTensor> takeTensor(onnx::SparseTensorProto& proto) {
  auto tensor = std::make_shared<StoredTensor>();
  tensor->shape.assign(proto.dims().begin(), proto.dims().end());
  tensor->sparseValues = takeTensor(*proto.mutable_values());
  tensor->sparseIndices = takeTensor(*proto.mutable_indices());
  tensor->name = tensor->sparseValues->name;
  return tensor;
}

DeclaredValue declaredValueOf(const onnx::ValueInfoProto& proto) {
  using Kind = DeclaredValue::Kind;
  const bool isOptional = proto.type().has_optional_type();
  const onnx::TypeProto& whole =
      isOptional ? proto.type().optional_type().elem_type() : proto.type();
  if (whole.value_case() == onnx::TypeProto::VALUE_NOT_SET) return {proto.name()};
  if (whole.has_map_type() && !isOptional && whole.map_type().value_type().has_tensor_type()) {
    const int32_t values = whole.map_type().value_type().tensor_type().elem_type();
    return {proto.name(), Kind::Map, values, {}, whole.map_type().key_type()};
  }
  const bool isSequence = whole.has_sequence_type();
  const onnx::TypeProto& type = isSequence ? whole.sequence_type().elem_type() : whole;
  if (!type.has_tensor_type()) return {proto.name(), Kind::Other};

  DeclaredValue value{proto.name(), isOptional ? Kind::OptionalTensor : Kind::Tensor,
                      type.tensor_type().elem_type()};
  if (isSequence) value.kind = isOptional ? Kind::OptionalSequence : Kind::Sequence;
  if (!type.tensor_type().has_shape()) return value;
  std::vector<ShapeEntry>& shape = value.shape.emplace();
  for (const auto& dim : type.tensor_type().shape().dim()) {
    // Exporters write -1, or the name "?", for extents that have nothing to do with each other.
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      shape.emplace_back(dim.dim_value());
    } else {
      shape.emplace_back(dim.dim_param() == "?" ? std::string() : dim.dim_param());
    }
  }
  return value;
}

std::vector<NodeSpec> takeNodes(google::protobuf::RepeatedPtrField<onnx::NodeProto>& protos) {
  std::vector<NodeSpec> nodes;
  nodes.reserve(protos.size());
  for (onnx::NodeProto& proto : protos) {
    NodeSpec& node = nodes.emplace_back(proto.name(), domainOf(proto.domain()), proto.op_type(),
                                        proto.overload());
    node.inputs.assign(proto.input().begin(), proto.input().end());
    node.outputs.assign(proto.output().begin(), proto.output().end());
    const bool mayExpand = findOperator(node.domain, node.opType) == nullptr;
    for (AttributeProto& attribute : *proto.mutable_attribute()) {
      node.attributes.push_back(takeAttribute(attribute, mayExpand));
    }
  }
  return nodes;
}

std::shared_ptr<GraphSpec> takeGraph(onnx::GraphProto& proto) {
  auto graph = std::make_shared<GraphSpec>();
  for (const auto& input : proto.input()) graph->inputs.push_back(declaredValueOf(input));
  for (const auto& output : proto.output()) graph->outputs.push_back(output.name());
  const auto addInitializer = [&](const std::shared_ptr<StoredTensor>& tensor) {
    if (!graph->initializers.emplace(tensor->name, tensor).second) {
      fail("two initializers are named \"{}\"", tensor->name);
    }
  };
  for (auto& tensor : *proto.mutable_initializer()) addInitializer(takeTensor(tensor));
  for (auto& tensor : *proto.mutable_sparse_initializer()) addInitializer(takeTensor(tensor));
  graph->nodes = takeNodes(*proto.mutable_node());
  return graph;
}

std::shared_ptr<const GraphSpec> scheduled(const std::shared_ptr<GraphSpec>& graph) {
  graph->schedule = scheduleOf(*graph, graph->outputs);
  return graph;
}

Opsets opsetsOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& protos) {
  Opsets opsets;
  for (const auto& proto : protos) {
    // Where a domain is listed twice, the higher version holds.
    int& version = opsets[domainOf(proto.domain())];
    version = static_cast<int>(
        std::clamp<int64_t>(proto.version(), version, std::numeric_limits<int>::max()));
  }
  return opsets;
}

ModelSpec takeModel(onnx::ModelProto& proto) {
  ModelSpec model{takeGraph(*proto.mutable_graph()), opsetsOf(proto.opset_import())};
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    const std::tuple key(domainOf(function.domain()), function.name(), function.overload());
    if (!model.functions.emplace(key, takeFunction(function)).second) {
      fail("the function \"{}\" is defined twice", function.name());
    }
  }
  for (const auto& entry : proto.metadata_props()) {
    model.metadata.emplace_back(entry.key(), entry.value());
  }
  return model;
}

/// A newer IR version is usually only the stamp of a newer exporter, and a new element type is
/// refused where it is met. A new field, though, would be dropped in silence.
void requireKnownFields(onnx::ModelProto& proto) {
  constexpr int64_t kNewestIrVersion = 14;
  if (proto.ir_version() <= kNewestIrVersion) return;
  const size_t size = proto.ByteSizeLong();
  proto.DiscardUnknownFields();
  if (proto.ByteSizeLong() == size) return;
  fail(
      "the model has IR version {}, and uses fields that came after version {}, the newest that is "
      "supported\n  export it again with an older version of onnx",
      proto.ir_version(), kNewestIrVersion);
}

class SourceStream final : public google::protobuf::io::CopyingInputStream {
 public:
  explicit SourceStream(const ByteSource& source) : source_(source) {}

  int Read(void* buffer, int size) override {
    return static_cast<int>(source_({static_cast<char*>(buffer), static_cast<size_t>(size)}));
  }

 private:
  const ByteSource& source_;
};

/// libonnx's message, with its later lines indented and cut to a length that can be read.
std::string parseErrorText(const std::string& message) {
  constexpr size_t kMaxLineLength = 200;
  std::string out;
  for (size_t start = 0; start < message.size();) {
    const size_t end = std::min(message.find('\n', start), message.size());
    if (start > 0) out += "\n  ";
    out += message.substr(start, std::min(end - start, kMaxLineLength));
    start = end + 1;
  }
  return out;
}

}  // namespace

Attribute takeAttribute(AttributeProto& proto, bool keepSerialized) {
  Attribute attribute{proto.name(), proto.ref_attr_name()};
  if (!attribute.reference.empty()) return attribute;
  if (keepSerialized) attribute.serialized = proto.SerializeAsString();
  auto& value = attribute.value;
  switch (proto.type()) {
    case AttributeProto::INT: value = proto.i(); break;
    case AttributeProto::FLOAT: value = double{proto.f()}; break;
    case AttributeProto::STRING: value = proto.s(); break;
    case AttributeProto::TENSOR: value = takeTensor(*proto.mutable_t()); break;
    case AttributeProto::SPARSE_TENSOR: value = takeTensor(*proto.mutable_sparse_tensor()); break;
    case AttributeProto::INTS:
      value = std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
      break;
    case AttributeProto::FLOATS:
      value = std::vector<double>(proto.floats().begin(), proto.floats().end());
      break;
    case AttributeProto::STRINGS:
      value = std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      break;
    case AttributeProto::GRAPH: value = GraphSpecs{scheduled(takeGraph(*proto.mutable_g()))}; break;
    case AttributeProto::GRAPHS: {
      GraphSpecs& graphs = value.emplace<GraphSpecs>();
      for (auto& graph : *proto.mutable_graphs()) graphs.push_back(scheduled(takeGraph(graph)));
      break;
    }
    default: break;
  }
  return attribute;
}

FunctionSpec takeFunction(onnx::FunctionProto& proto) {
  const auto body = std::make_shared<GraphSpec>();
  for (const std::string& input : proto.input()) body->inputs.push_back({input});
  body->outputs.assign(proto.output().begin(), proto.output().end());
  body->nodes = takeNodes(*proto.mutable_node());
  FunctionSpec function{scheduled(body), {}, opsetsOf(proto.opset_import())};
  for (AttributeProto& attribute : *proto.mutable_attribute_proto()) {
    function.defaults.push_back(takeAttribute(attribute, true));
  }
  return function;
}

ModelSpec parseBinaryModel(const ByteSource& source) {
  constexpr int kBlockBytes = 1 << 18;
  // A nested graph is three messages deep, and the importer's own limit should be met first.
  constexpr int kMaxMessageDepth = 400;
  SourceStream stream(source);
  google::protobuf::io::CopyingInputStreamAdaptor blocks(&stream, kBlockBytes);
  google::protobuf::io::CodedInputStream input(&blocks);
  input.SetRecursionLimit(kMaxMessageDepth);
  onnx::ModelProto proto;
  const bool isWhole = proto.ParseFromCodedStream(&input) && input.ConsumedEntireMessage();
  if (!proto.has_ir_version() && !proto.has_graph()) fail("the file is not an ONNX model");
  // The opsets come after the graph, so a file may be cut between the two.
  if (!isWhole || !proto.has_graph() || proto.opset_import().empty()) {
    fail("the file is truncated or damaged, or is not an ONNX model{}\n  copy or export it again",
         isWhole ? text(": it has no {}", proto.has_graph() ? "opset" : "graph") : "");
  }
  requireKnownFields(proto);
  return takeModel(proto);
}

ModelSpec parseTextModel(const std::string& onnxText) {
  onnx::OnnxParser parser(onnxText.c_str());
  const bool hasHeader = parser.NextChar() == '<';
  onnx::ModelProto proto;
  std::string problem;
  try {
    const onnx::Common::Status status = parser.Parse(proto);
    if (!status.IsOK()) problem = parseErrorText(status.ErrorMessage());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    problem = "a number is malformed or out of range " + parser.GetCurrentPos();
  }
  if (!problem.empty()) {
    fail("the file is {}: {}",
         parser.EndOfInput() ? "truncated, or is not ONNX text" : "not valid ONNX text", problem);
  }
  ModelSpec model = takeModel(proto);
  if (!hasHeader) model.opsets = newestOpsets();
  return model;
}

}  // namespace rlx::compiler
