#include "compiler/ir/ops/host.h"

#include "compiler/error.h"
#include "compiler/lower/thunks/families.h"
#include "compiler/passes/device/adapt_to_device.h"

namespace rlx::compiler {
namespace {

OperandOffset readDense(Value value, Lowering& lowering) {
  return lowering.read(lowering.input(value, Layout::Dense));
}

OperandOffset writeDense(Value result, Lowering& lowering) {
  return lowering.write(lowering.output(result, Layout::Dense));
}

void requireDevice(const Node& node, const Lowering& lowering) {
  if (lowering.target().isCpu()) {
    fail("it launches a CUDA kernel, which the CPU can't run\n  compile it with --target cuda");
  }
  if (!isForDevice(node, lowering.target())) {
    fail("it launches a CUDA kernel, so its loop can't run on the host\n  drop --scan-on host");
  }
}

/// Collects a kernel's arguments, and the operands that they point to.
class LaunchArguments {
 public:
  LaunchArguments(const Node& node, Lowering& lowering) : node_(node), lowering_(lowering) {}

  fb::KernelArgument lower(const Launch::Argument& argument) {
    using Kind = Launch::ArgumentKind;
    using enum fb::ArgumentKind;
    switch (argument.kind) {
      case Kind::Input:
        inputs.push_back(readDense(node_.operand(nextOperand_++), lowering_));
        return {inputs.size() - 1, Input};
      case Kind::Output:
        outputs.push_back(writeDense(nextResult(), lowering_));
        return {outputs.size() - 1, Output};
      case Kind::Update:
        outputs.push_back(lowering_.update(lowering_.outputFrom(nextResult(), nextOperand_++)));
        return {outputs.size() - 1, Output};
      case Kind::Int32: return {lowering_.expression(argument.integer), Int32};
      case Kind::Int64: return {lowering_.expression(argument.integer), Int64};
      case Kind::Float32: return {argument.bits, Bits32};
      case Kind::Float64: return {argument.bits, Bits64};
      case Kind::Null: break;
    }
    return {0, Bits64};
  }

  std::vector<OperandOffset> inputs;
  std::vector<OperandOffset> outputs;

 private:
  Value nextResult() const { return node_.results[outputs.size()]; }

  const Node& node_;
  Lowering& lowering_;
  size_t nextOperand_ = 0;
};

}  // namespace

void lowerPrimitive(const Node& node, const CustomCall& op, Lowering& lowering) {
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

void lowerPrimitive(const Node& node, const Launch& op, Lowering& lowering) {
  requireDevice(node, lowering);
  const fb::LaunchExtents grid{lowering.expression(op.grid[0]), lowering.expression(op.grid[1]),
                               lowering.expression(op.grid[2])};
  const fb::LaunchExtents block(op.block[0], op.block[1], op.block[2]);
  LaunchArguments collected(node, lowering);
  std::vector<fb::KernelArgument> arguments;
  arguments.reserve(op.arguments.size());
  for (const Launch::Argument& argument : op.arguments) {
    arguments.push_back(collected.lower(argument));
  }
  flatbuffers::FlatBufferBuilder& flatBuffer = lowering.flatBuffer();
  // A string lies as a list of bytes does, and equal strings are stored once.
  const flatbuffers::Offset<flatbuffers::Vector<uint8_t>> image(
      flatBuffer.CreateSharedString(op.image.data<char>(), op.image.count()).o);
  const auto entry = flatBuffer.CreateSharedString(op.entry);
  const auto reads = flatBuffer.CreateVector(collected.inputs);
  const auto writes = flatBuffer.CreateVector(collected.outputs);
  const auto list = flatBuffer.CreateVectorOfStructs(arguments);
  lowering.emit(fb::CreateLaunch(flatBuffer, image, entry, &grid, &block, op.sharedBytes, reads,
                                 writes, list));
}

void lowerPrimitive(const Node& node, const Hook& op, Lowering& lowering) {
  const OperandOffset value = readDense(node.operand(0), lowering);
  const OperandOffset goesOn = writeDense(node.result(), lowering);
  const uint32_t endpoint = lowering.endpoint({op.name, fb::EndpointKind::Hook});
  lowering.emit(fb::CreateHook(lowering.flatBuffer(), endpoint, value, goesOn));
}

void lowerPrimitive(const Node& node, const Infeed& op, Lowering& lowering) {
  const OperandOffset chunk = writeDense(node.results[0], lowering);
  const OperandOffset isPresent = writeDense(node.results[1], lowering);
  const uint32_t endpoint =
      lowering.endpoint({op.name, fb::EndpointKind::Infeed, op.capacity, op.element, op.shape});
  lowering.emit(fb::CreateInfeed(lowering.flatBuffer(), endpoint, chunk, isPresent));
}

void lowerPrimitive(const Node& node, const Outfeed& op, Lowering& lowering) {
  const OperandOffset chunk = readDense(node.operand(0), lowering);
  const uint32_t endpoint = lowering.endpoint({op.name, fb::EndpointKind::Outfeed, op.capacity});
  lowering.emit(fb::CreateOutfeed(lowering.flatBuffer(), endpoint, chunk));
}

}  // namespace rlx::compiler
