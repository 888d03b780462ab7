// The parts of ONNX Runtime's graphs, written as ONNX has them. What can't be written is a Failure
// that says why.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/provider/message.h"
#include "tools/provider/ort_api.h"

namespace rlx::provider {

using Values = std::vector<const OrtValueInfo*>;

struct Extent {
  int64_t size = -1;  ///< Negative unless it is fixed.
  std::string name;   ///< It may be empty.
};

/// A tensor that goes into or out of a part of the graph.
struct Port {
  std::string name;
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  std::optional<std::vector<Extent>> shape;  ///< Absent where the rank is unknown.
};

/// Empty for an absent input or output.
std::string nameOf(const OrtValueInfo* value);
Values inputsOf(const OrtNode* node);
/// What its graphs read of the outer ones, by name.
Values capturesOf(const OrtNode* node);
Values outputsOf(const OrtNode* node);
std::vector<const OrtNode*> nodesOf(const OrtGraph* graph);
/// Nothing unless it is a dense tensor.
std::optional<Port> portOf(const OrtValueInfo* value);
/// The bytes of a string, or of a list of numbers.
std::string contentOf(const OrtOpAttr* attribute, OrtOpAttrType type);

Message nodeProto(const OrtNode* node);
Message valueProto(const Port& port);
/// Its name, type and shape, to which the caller adds its data.
Message tensorHeader(const std::string& name, const Tensor& tensor);
Message tensorProto(const std::string& name, const Tensor& tensor);
Tensor initializerOf(const OrtValueInfo* value);
/// A model's fields but for its graph.
Message modelHeader(const OrtGraph* graph);

}  // namespace rlx::provider
