#include "tools/provider/fallback.h"

#include <cstring>

namespace rlx::provider {

Fallback::Fallback(const Subgraph& subgraph, int threads) {
  std::vector<Port> anyShape = subgraph.inputs;
  for (Port& port : anyShape) port.shape.reset();
  for (const Port& port : subgraph.inputs) inputNames_.push_back(port.name.c_str());
  for (const Port& port : subgraph.outputs) outputNames_.push_back(port.name.c_str());

  const auto options = create<OrtSessionOptions>(ort().CreateSessionOptions);
  check(ort().SetIntraOpNumThreads(options.get(), threads));
  check(ort().AddSessionConfigEntry(options.get(), "session.intra_op.allow_spinning", "0"));
  // Its failures reach the caller as those of the outer session, which logs them.
  check(ort().SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
  std::string weights;
  weights.reserve(subgraph.weights.size());
  subgraph.weights.read([&](std::string_view piece) { weights += piece; });
  const std::string location = Weights::location();
  if (!weights.empty()) {
    const char* name = location.c_str();
    char* data = weights.data();
    const size_t size = weights.size();
    check(ort().AddExternalInitializersFromFilesInMemory(options.get(), &name, &data, &size, 1));
  }
  // There is one for the process, which the application keeps alive for its own session.
  const auto environment = create<OrtEnv>(ort().CreateEnv, ORT_LOGGING_LEVEL_WARNING, "rlx");
  const std::string model = subgraph.model(anyShape);
  session_ = create<OrtSession>(ort().CreateSessionFromArray, environment.get(), model.data(),
                                model.size(), options.get());
}

void Fallback::run(const Call& call) const {
  std::vector<const OrtValue*> inputs;
  inputs.reserve(call.inputs().size());
  for (const Tensor& input : call.inputs()) inputs.push_back(input.value);
  std::vector<OrtValue*> outputs(outputNames_.size());
  check(ort().Run(session_.get(), nullptr, inputNames_.data(), inputs.data(), inputs.size(),
                  outputNames_.data(), outputs.size(), outputs.data()));
  const std::vector<Owned<OrtValue>> owned(outputs.begin(), outputs.end());
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!call.wantsOutput(index)) continue;
    const Tensor output(outputs[index]);
    const std::span<std::byte> memory = call.output(index, output.type, output.shape);
    if (!memory.empty()) std::memcpy(memory.data(), output.data, memory.size());
  }
}

}  // namespace rlx::provider
