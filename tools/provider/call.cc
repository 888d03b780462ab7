#include "tools/provider/call.h"

#include <unordered_map>

#include "tools/provider/protos.h"

namespace rlx::provider {
namespace {

std::unordered_map<std::string, size_t> positionsOf(const Values& values) {
  std::unordered_map<std::string, size_t> positions;
  for (size_t index = 0; index < values.size(); ++index) {
    if (values[index] != nullptr) positions.emplace(nameOf(values[index]), index);
  }
  return positions;
}

}  // namespace

Wiring::Wiring(const OrtNode* fused, std::span<const std::string> inputNames,
               std::span<const std::string> outputNames) {
  const auto given = positionsOf(inputsOf(fused));
  for (const std::string& name : inputNames) {
    const auto found = given.find(name);
    if (found == given.end()) throw Failure("ONNX Runtime withholds the input \"" + name + "\"");
    inputs.push_back(found->second);
  }
  auto wanted = positionsOf(outputsOf(fused));
  for (const std::string& name : outputNames) {
    const auto found = wanted.extract(name);
    outputs.push_back(found ? std::optional(found.mapped()) : std::nullopt);
  }
  if (!wanted.empty()) throw Failure("no plan has the output \"" + wanted.begin()->first + "\"");
}

Call::Call(OrtKernelContext* context, const Wiring& wiring) : context_(context), wiring_(wiring) {
  inputs_.reserve(wiring.inputs.size());
  for (const size_t position : wiring.inputs) {
    const auto* value = query<const OrtValue*>(ort().KernelContext_GetInput, context, position);
    if (value == nullptr) throw Failure("an input is missing", ORT_INVALID_ARGUMENT);
    inputs_.emplace_back(value);
  }
}

std::span<std::byte> Call::output(size_t index, int type, std::span<const int64_t> shape) const {
  auto* value = query<OrtValue*>(ort().KernelContext_GetOutput, context_,
                                 wiring_.outputs[index].value(), shape.data(), shape.size());
  const Tensor tensor(value);
  if (tensor.type != type) {
    throw Failure("an output has the type " + std::to_string(type) + " in its plan, but " +
                  std::to_string(tensor.type) + " in the model");
  }
  return {static_cast<std::byte*>(query<void*>(ort().GetTensorMutableData, value)), tensor.bytes()};
}

}  // namespace rlx::provider
