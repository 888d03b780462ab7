#include "compiler/onnx/file/declaration.h"

#include <fcntl.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <functional>
#include <optional>
#include <sstream>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/defs/parser.h>
#include <nlohmann/json.hpp>

#include "compiler/onnx/file/file_kind.h"

namespace rlx::compiler {
namespace {

namespace io = google::protobuf::io;
using Json = nlohmann::ordered_json;
using Wire = google::protobuf::internal::WireFormatLite;

/// Reads or passes over the field of this number, and says whether that went well. Nothing: keep
/// it.
using FieldReader = std::function<std::optional<bool>(int number)>;

/// Merges into `message` the fields up to the stream's limit. Those that hold a message or bytes
/// are first offered to `read`, with the stream limited to their content.
bool skim(io::CodedInputStream& input, google::protobuf::MessageLite& message,
          const FieldReader& read) {
  std::string kept;
  {
    io::StringOutputStream sink(&kept);
    io::CodedOutputStream output(&sink);
    while (const uint32_t tag = input.ReadTag()) {
      if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
        if (!Wire::SkipField(&input, tag, &output)) return false;
        continue;
      }
      int size = 0;
      if (!input.ReadVarintSizeAsInt(&size)) return false;
      const io::CodedInputStream::Limit limit = input.PushLimit(size);
      if (const std::optional<bool> isRead = read(Wire::GetTagFieldNumber(tag))) {
        if (!*isRead || !input.Skip(input.BytesUntilLimit())) return false;
      } else {
        std::string content;
        if (!input.ReadString(&content, size)) return false;
        Wire::WriteBytes(Wire::GetTagFieldNumber(tag), content, &output);
      }
      input.PopLimit(limit);
    }
  }
  return message.MergeFromString(kept);
}

bool skimTensor(io::CodedInputStream& input, onnx::TensorProto& tensor) {
  return skim(input, tensor, [](int number) {
    return number == onnx::TensorProto::kNameFieldNumber ? std::nullopt : std::optional(true);
  });
}

bool skimGraph(io::CodedInputStream& input, onnx::GraphProto& graph) {
  using Graph = onnx::GraphProto;
  return skim(input, graph, [&](int number) -> std::optional<bool> {
    if (number == Graph::kInitializerFieldNumber)
      return skimTensor(input, *graph.add_initializer());
    if (number == Graph::kNodeFieldNumber || number == Graph::kValueInfoFieldNumber) return true;
    return std::nullopt;
  });
}

bool skimBinary(const std::filesystem::path& path, onnx::ModelProto& model) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  io::FileInputStream file(descriptor);
  file.SetCloseOnDelete(true);
  io::CodedInputStream input(&file);
  const bool isWhole = skim(input, model, [&](int number) -> std::optional<bool> {
    if (number == onnx::ModelProto::kFunctionsFieldNumber) return true;
    if (number != onnx::ModelProto::kGraphFieldNumber) return std::nullopt;
    return skimGraph(input, *model.mutable_graph());
  });
  return isWhole && model.has_graph() && !model.opset_import().empty();
}

bool parseText(const std::filesystem::path& path, onnx::ModelProto& model) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string onnxText(withoutByteOrderMark(content.view()));
  model.Clear();
  try {
    return onnx::OnnxParser(onnxText.c_str()).Parse(model).IsOK();
  } catch (const std::exception&) {
    return false;
  }
}

std::string elementName(int32_t number) {
  // Types that came after the libonnx at hand.
  if (!onnx::TensorProto::DataType_IsValid(number)) return "type" + std::to_string(number);
  std::string name(onnx::TensorProto::DataType_Name(number));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name;
}

/// As operator schemas write it: "seq(tensor(float))". Empty where none is declared.
std::string typeText(const onnx::TypeProto& type) {
  if (type.has_tensor_type()) return "tensor(" + elementName(type.tensor_type().elem_type()) + ")";
  if (type.has_sequence_type()) return "seq(" + typeText(type.sequence_type().elem_type()) + ")";
  if (type.has_optional_type()) {
    return "optional(" + typeText(type.optional_type().elem_type()) + ")";
  }
  if (!type.has_map_type()) return "";
  const onnx::TypeProto::Map& map = type.map_type();
  return "map(" + elementName(map.key_type()) + "," + typeText(map.value_type()) + ")";
}

/// Null where the rank is unknown, as is an extent with neither a size nor a name.
Json shapeOf(const onnx::TypeProto& type) {
  if (type.has_optional_type()) return shapeOf(type.optional_type().elem_type());
  if (!type.tensor_type().has_shape()) return nullptr;
  Json shape = Json::array();
  for (const auto& dim : type.tensor_type().shape().dim()) {
    Json& entry = shape.emplace_back();
    if (dim.has_dim_value() && dim.dim_value() >= 0) entry = dim.dim_value();
    if (!dim.dim_param().empty()) entry = dim.dim_param();
  }
  return shape;
}

Json valuesOf(const google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& values) {
  Json list = Json::array();
  for (const onnx::ValueInfoProto& value : values) {
    Json& entry = list.emplace_back();
    entry["name"] = value.name();
    entry["type"] = typeText(value.type());
    entry["shape"] = shapeOf(value.type());
  }
  return list;
}

}  // namespace

std::string declarationOf(const std::filesystem::path& path) {
  std::error_code unreachable;
  onnx::ModelProto model;
  if (!std::filesystem::is_regular_file(path, unreachable) ||
      !(skimBinary(path, model) || parseText(path, model))) {
    return "null";
  }
  const onnx::GraphProto& graph = model.graph();
  Json json;
  json["inputs"] = valuesOf(graph.input());
  json["outputs"] = valuesOf(graph.output());
  Json& initializers = json["initializers"] = Json::array();
  for (const auto& tensor : graph.initializer()) initializers.push_back(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) {
    initializers.push_back(tensor.values().name());
  }
  json["ir_version"] = model.ir_version();
  json["producer_name"] = model.producer_name();
  json["domain"] = model.domain();
  json["version"] = model.has_model_version() ? Json(model.model_version()) : Json();
  json["description"] = model.doc_string();
  json["graph_name"] = graph.name();
  json["graph_description"] = graph.doc_string();
  Json& metadata = json["metadata"] = Json::object();
  for (const auto& entry : model.metadata_props()) metadata[entry.key()] = entry.value();
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace rlx::compiler
