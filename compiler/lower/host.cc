#include "compiler/ir/ops/host.h"

#include "compiler/lower/families.h"

namespace rlx::compiler {
namespace {

OperandOffset readDense(Value value, Lowering& lowering) {
  return lowering.read(lowering.input(value, Layout::Dense));
}

OperandOffset writeDense(Value result, Lowering& lowering) {
  return lowering.write(lowering.output(result, Layout::Dense));
}

void lowerCustomCall(const Node& node, const CustomCall& op, Lowering& lowering) {
  std::vector<OperandOffset> inputs;
  for (const Value operand : node.operands) inputs.push_back(readDense(operand, lowering));
  std::vector<OperandOffset> outputs;
  for (const Value result : node.results) outputs.push_back(writeDense(result, lowering));
  flatbuffers::FlatBufferBuilder& flatBuffer = lowering.flatBuffer();
  const auto config = flatBuffer.CreateString(op.config);
  const auto reads = flatBuffer.CreateVector(inputs);
  const auto writes = flatBuffer.CreateVector(outputs);
  const uint32_t endpoint = lowering.endpoint({op.name, fb::EndpointKind::CustomCall});
  lowering.emit(fb::CreateCustomCall(flatBuffer, endpoint, config, reads, writes));
}

void lowerHook(const Node& node, const Hook& op, Lowering& lowering) {
  const OperandOffset value = readDense(node.operand(0), lowering);
  const OperandOffset goesOn = writeDense(node.result(), lowering);
  const uint32_t endpoint = lowering.endpoint({op.name, fb::EndpointKind::Hook});
  lowering.emit(fb::CreateHook(lowering.flatBuffer(), endpoint, value, goesOn));
}

void lowerInfeed(const Node& node, const Infeed& op, Lowering& lowering) {
  const OperandOffset chunk = writeDense(node.results[0], lowering);
  const OperandOffset isPresent = writeDense(node.results[1], lowering);
  const uint32_t endpoint =
      lowering.endpoint({op.name, fb::EndpointKind::Infeed, op.capacity, op.element, op.shape});
  lowering.emit(fb::CreateInfeed(lowering.flatBuffer(), endpoint, chunk, isPresent));
}

void lowerOutfeed(const Node& node, const Outfeed& op, Lowering& lowering) {
  const OperandOffset chunk = readDense(node.operand(0), lowering);
  const uint32_t endpoint = lowering.endpoint({op.name, fb::EndpointKind::Outfeed, op.capacity});
  lowering.emit(fb::CreateOutfeed(lowering.flatBuffer(), endpoint, chunk));
}

}  // namespace

bool lowerHost(const Node& node, Lowering& lowering) {
  if (const auto* call = node.as<CustomCall>()) {
    lowerCustomCall(node, *call, lowering);
  } else if (const auto* hook = node.as<Hook>()) {
    lowerHook(node, *hook, lowering);
  } else if (const auto* infeed = node.as<Infeed>()) {
    lowerInfeed(node, *infeed, lowering);
  } else if (const auto* outfeed = node.as<Outfeed>()) {
    lowerOutfeed(node, *outfeed, lowering);
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler
